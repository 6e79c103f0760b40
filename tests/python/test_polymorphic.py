"""Shape-polymorphic artifacts of jax.export, run without JAX and compared with it."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tenon
from jax import lax


def export(function, *specs):
    scope = jax.export.SymbolicScope()
    shapes = [jax.export.symbolic_shape(spec, scope=scope) for spec in specs]
    arguments = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    exported = jax.export.export(jax.jit(function), platforms=["tenon"])(*arguments)
    return exported.mlir_module_serialized


def attention(x):
    return jax.nn.softmax(jnp.tril(x @ x.T / x.shape[0])) @ x


def decay(x):
    return lax.scan(lambda c, row: (0.5 * c + row, c.sum()), jnp.zeros(4), x)


def repeat(x):
    return lax.fori_loop(0, x.shape[0], lambda i, y: y + jnp.ones_like(x) * y[i], x)


def recurrent(x):
    def step(state, column):
        return (jnp.tanh(state + column),) * 2

    return lax.scan(step, x[:, 0], x.T)[1].sum()


def twice(x):
    inner = jax.jit(lambda y: y - y.mean(0))
    return inner(x), inner(jnp.concatenate([x, x]))


FUNCTIONS = {
    "attention": attention,
    "gradient": jax.grad(lambda x: jax.nn.gelu(attention(x), approximate=False).sum()),
    "scan": decay,
    "scan_of_batches": jax.value_and_grad(recurrent),
    "slice_at_run_time": lambda x: lax.dynamic_slice_in_dim(x, x[0].argmax(), 2, 1),
    "loop": repeat,
    "calls": twice,
    "branch": lambda x: lax.cond(x[0, 0] > 0, jnp.ones_like, lambda y: y[::-1], x),
    "reshape": lambda x: x.reshape(-1, 2)[::3],
    "pad": lambda x: jnp.pad(x, ((x.shape[0] // 2, 1), (0, 0))),
    "gather": lambda x: x[jnp.arange(x.shape[0]) // 2].at[0].add(1),
    "sort": lambda x: (jnp.sort(x, 0), jnp.argsort(x, 0), jnp.argmax(x, 0)),
    "top_k": lambda x: (lax.top_k(x, 2), lax.top_k(x.T, x.shape[0])),
    "approx_top_k": lambda x: lax.approx_max_k(x.T, x.shape[0])[0],
    "cumsum": lambda x: jnp.cumsum(x, 0),
    "convolution": lambda x: lax.conv(
        x[None, None], jnp.ones((1, 1, 3, 3)), (2, 1), "SAME"
    ),
    "pool": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 1), "SAME"),
    "random": lambda x: jax.random.normal(jax.random.key(0), x.shape),
    "random_bits": lambda x: jax.random.uniform(jax.random.key(0, impl="rbg"), x.shape),
    "casts": lambda x: (x.astype(jnp.int32), lax.bitcast_convert_type(x, jnp.uint8)),
    "wide_dot": lambda x: jnp.dot(
        x.astype(jnp.int8), x.T.astype(jnp.int8), preferred_element_type=jnp.int32
    ),
    "special": lambda x: (lax.erf(x), lax.lgamma(x), jnp.sinh(x), jnp.arctan(x)),
    "fft": lambda x: jnp.fft.rfft(x),
    "cholesky": lambda x: jnp.linalg.cholesky(x[:, :, None] * x[:, None] + jnp.eye(4)),
    "solve": lambda x: jnp.linalg.solve(
        x[:, :, None] * x[:, None] + jnp.eye(4), x[..., None]
    ),
    "eigh": lambda x: jnp.linalg.eigvalsh(x @ x.T),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_specialised_programs_match_static_ones(name):
    program = tenon.Polymorphic(export(FUNCTIONS[name], "b, 4"))
    for rows in 1, 6:
        x = np.random.default_rng(rows).standard_normal((rows, 4), np.float32)
        expected = jax.tree.leaves(jax.jit(FUNCTIONS[name])(x))
        for got, want in zip(program(x), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_each_set_of_shapes_compiles_once():
    artifact = export(lambda x: x.sum(0) * 37, "b, 4")
    program = tenon.Polymorphic(artifact)
    assert program.specialize((3, 4)) is program.specialize((3, 4))
    assert not program.specialize((5, 4)).info.cache_hit
    assert tenon.compile(artifact, shapes=[(5, 4)]).info.cache_hit


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([], "parameter 0 is tensor<.x4xf32>.* must be given"),
        ([(2, 5), (4,)], r"its argument has the shape \[2, 5\]"),
        ([(2, 4), (5,)], r"inconsistency.*args\[1\].shape\[0\] \(= 5\)"),
        ([(0, 4), (0,)], "Expected value >= 1 for dimension variable 'b'"),
    ],
)
def test_wrong_shapes_are_refused(shapes, message):
    artifact = export(lambda x, y: x.sum() + y, "b, 4", "2 * b")
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(artifact, shapes=shapes)


def test_an_export_for_several_platforms_takes_the_position_of_one():
    def scale(x):
        return x * lax.platform_dependent(cpu=lambda: 2.0, default=lambda: 3.0)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), np.float32)
    exported = jax.export.export(jax.jit(scale), platforms=["cpu", "tenon"])(shape)
    program = tenon.Polymorphic(exported.mlir_module_serialized)
    assert program(np.int32(0), np.ones(2, np.float32))[0].tolist() == [2, 2]
    assert program(np.int32(1), np.ones(3, np.float32))[0].tolist() == [3, 3, 3]


def test_a_custom_call_may_alias_arrays_of_open_sizes():
    def call(x):
        return jax.ffi.ffi_call("absent", x, input_output_aliases={0: 0})(x)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), np.float32)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("absent")]
    exported = jax.export.export(jax.jit(call), disabled_checks=allowed)(shape)
    with pytest.raises(tenon.Error, match="absent"):
        tenon.compile(exported.mlir_module_serialized, shapes=[(3,)])


def test_the_command_takes_shapes_from_files_and_options(tmp_path, capfd):
    (tmp_path / "f.mlirbc").write_bytes(export(lambda x: x + x.shape[0], "b"))
    np.save(tmp_path / "x.npy", np.zeros(3, np.float32))

    def command(*words):
        line = [tenon.prefix() / "bin" / "tenon", *words]
        piped = (tmp_path / "x.npy").read_bytes()
        return subprocess.check_output(line, cwd=tmp_path, input=piped).decode()

    assert "[3, 3, 3]" in command("run", "f.mlirbc", "x.npy")
    assert "[3, 3, 3]" in command("run", "f.mlirbc", "/dev/stdin", "--shape", "0=3")
    assert "result 0: tensor<7xf32>" in command(
        "signature", "f.mlirbc", "--shape", "0=7"
    )
    with pytest.raises(subprocess.CalledProcessError):
        command("run", "f.mlirbc", "--random")
    assert "--shape 0=8x3" in capfd.readouterr().err
    (tmp_path / "fixed.mlirbc").write_bytes(export(lambda x: x + 1, "3"))
    with pytest.raises(subprocess.CalledProcessError):
        command("run", "fixed.mlirbc", "--random", "--shape", "0=7")
    assert "its argument has the shape [7]" in capfd.readouterr().err
