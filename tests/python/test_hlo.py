"""What XLA prints, before and after it optimises, gives XLA's results."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from tenon._paths import prefix
from xla_oracle import xla_device


def control_flow(x):
    def step(carry, row):
        return lax.cond(row[0] > 0, jnp.sin, jnp.sinh, carry), row.sum()

    carry, sums = lax.scan(step, x[0] / 8, x)
    return carry, sums, lax.switch(jnp.argmax(x[0]), [jnp.exp, lax.erf, jnp.abs], x)


def movement(x):
    index = jnp.argsort(x[:, 0])
    padded = lax.pad(x, 1.0, [(1, -1, 1), (0, 2, 0)])
    return (
        jnp.concatenate([padded[::-2, 1::3].T.ravel(), x[index].T.reshape(-1)]),
        x.at[index[:2], 1].add(3),
        lax.dynamic_slice(x, (index[0], index[1]), (2, 2)),
        lax.bitcast_convert_type(x, jnp.uint8),
        *lax.top_k(x, 2),
    )


def windows(x):
    def pooled(image):
        features = lax.conv_general_dilated(
            image, x.reshape(2, 2, 3, 2), (1, 2), [(2, 2), (1, 2)], (2, 1), (1, 2)
        )
        return lax.reduce_window(
            features, -np.inf, lax.max, (1, 1, 2, 1), (1, 1, 1, 1), "SAME"
        )

    image = jnp.cos(x).reshape(1, 2, 4, 3)
    return pooled(image), jax.grad(lambda y: pooled(y).sum())(image), jnp.cumsum(x, 1)


def algebra(x):
    spectrum = jnp.fft.rfft(x) * np.array([1, 2j, -1, 0], "c8")
    gram = jnp.einsum("ij,kj->ki", x, x, precision="highest")
    return jnp.fft.irfft(spectrum), jax.nn.softmax(gram), jnp.where(x > 0, x, np.nan)


@pytest.mark.parametrize("optimised", [False, True])
@pytest.mark.parametrize("function", [control_flow, movement, windows, algebra])
def test_dump_runs(function, optimised, tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 6)).astype("f4")
    on_cpu = jax.device_put(x, xla_device())
    lowered = jax.jit(function).lower(on_cpu)
    compiled = lowered.compile()
    program = tmp_path / "program.hlo"
    program.write_text(compiled.as_text() if optimised else lowered.as_text("hlo"))
    np.save(tmp_path / "x.npy", x)
    command = [prefix() / "bin/tenon", "run", program, tmp_path / "x.npy"]
    subprocess.run([*command, "--out", tmp_path], check=True)
    for i, expected in enumerate(compiled(on_cpu)):
        actual = np.load(tmp_path / f"result{i}.npy")
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
