"""float8_e5m3fnu, which has a zero but no sign, against ml_dtypes."""

import subprocess

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal

E5M3 = getattr(ml_dtypes, "float8_e5m3fnu", None)
pytestmark = pytest.mark.skipif(E5M3 is None, reason="this ml_dtypes lacks the type")
needs_jax = pytest.mark.skipif(
    not hasattr(jnp, "float8_e5m3fnu"), reason="this JAX lacks the type"
)


def every_value():
    return np.arange(256, dtype=np.uint8).view(E5M3)


def around_every_tie():
    values = np.r_[every_value()[:-1].astype("f4"), np.float32(122880)]
    ties = (values[:-1] + values[1:]) / 2
    others = np.float32(
        [-0.0, -1e-40, -1, 1e-40, 1e30, np.inf, -np.inf, np.nan, -np.nan]
    )
    return np.r_[
        values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), others
    ]


def converter(count, source, target):
    x, y = f"tensor<{count}x{source}>", f"tensor<{count}x{target}>"
    return f"""func.func @main(%x: {x}) -> {y} {{
        %y = stablehlo.convert %x : ({x}) -> {y}
        return %y : {y} }}"""


def assert_same_bits(actual, expected):
    assert actual.dtype == E5M3
    assert_array_equal(np.asarray(actual).view("u1"), expected.astype(E5M3).view("u1"))


def test_every_value_widens():
    (wide,) = tenon.compile(converter(256, "f8E5M3FNU", "f32"))(every_value())
    assert_array_equal(wide, every_value().astype("f4"))


def test_rounding():
    x = around_every_tie()
    assert_same_bits(tenon.compile(converter(x.size, "f32", "f8E5M3FNU"))(x)[0], x)


def test_constants_round_alike():
    x = around_every_tie()
    x = x[np.isfinite(x)]
    numbers = ", ".join(f"{number:.17e}" for number in x)
    hlo = f"HloModule m e {{ c = f8e5m3fnu[{x.size}] constant({{{numbers}}}) }}"
    assert_same_bits(tenon.compile(hlo)()[0], x)


def test_the_command_reads_and_writes_it(tmp_path):
    (tmp_path / "same.mlir").write_text(converter(256, "f8E5M3FNU", "f8E5M3FNU"))
    np.save(tmp_path / "x.npy", every_value())
    command = [tenon.prefix() / "bin" / "tenon", "run", "same.mlir", "x.npy"]
    assert "106496, 114688, nan" in subprocess.check_output(
        command, cwd=tmp_path, text=True
    )
    subprocess.check_call([*command, "--out", "out"], cwd=tmp_path)
    assert_same_bits(
        np.load(tmp_path / "out" / "result0.npy").view(E5M3), every_value()
    )


@needs_jax
@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "maximum", "nextafter"]
)
def test_every_pair_from_jax(name):
    a, b = np.meshgrid(every_value(), every_value())
    with np.errstate(all="ignore"):
        assert_same_bits(jax.jit(getattr(jnp, name))(a, b), getattr(np, name)(a, b))


@needs_jax
def test_constants_sorting_and_collectives_from_jax():
    x = every_value()
    assert_same_bits(jax.jit(lambda: jnp.sort(x[::-1]))(), x)
    gather = jax.pmap(lambda row: jax.lax.all_gather(row, "d", tiled=True), "d")
    assert_same_bits(gather(x.reshape(4, 64))[3], x)
