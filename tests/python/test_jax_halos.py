"""Work along a sharded axis, on four devices: what it gives, and what it gathers."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import Array, P, lax
from jax.sharding import Mesh, NamedSharding
from numpy.testing import assert_allclose, assert_array_equal

FIELD = np.random.default_rng(0).integers(-8, 8, (64, 48)).astype(np.float32)
TAPS = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)


def spread(spec: P) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y")), spec)


def run_sharded(function: Callable, spec: P, dump: Path) -> tuple[Array, str]:
    """Also gives the program that each device runs."""
    compiled = jax.jit(function, compiler_options={"tenon_dump": str(dump)})
    result = compiled(jax.device_put(FIELD, spread(spec)))
    return result, min(dump.glob("*.mlir")).read_text()


def relax(u: Array) -> Array:
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return u.at[1:-1, 1:-1].set(around - u[1:-1, 1:-1])


def convolve(x: Array, stride: int, dilation: int) -> Array:
    padding = [(1, dilation)] * 2
    return lax.conv_general_dilated(
        x[None, None], TAPS, (stride,) * 2, padding, (dilation,) * 2
    )


SHIFTS = {
    "roll": lambda x: jnp.roll(x, 1, 0) - x,
    "long roll": lambda x: jnp.roll(x, (-27, 5), (0, 1)),
    "sum of differences": lambda x: (jnp.diff(x, axis=0) ** 2).sum(),
    "stencil in a loop": lambda x: lax.fori_loop(0, 3, lambda _, u: relax(u), x),
    "gradient of a stencil": jax.grad(lambda x: (relax(x) ** 2).sum()),
    "pad": lambda x: jnp.pad(x, 2, constant_values=7),
    "wrap": lambda x: jnp.pad(x, 2, "wrap"),
    "edge": lambda x: jnp.pad(x, 1, "edge")[2:, 2:],
    "last row": lambda x: x - x[-1],
    "stride": lambda x: lax.slice(x, (1, 0), x.shape, (2, 3)),
    "pooling": lambda x: lax.reduce_window(x, -np.inf, lax.max, (3, 3), (2, 2), "SAME"),
    "convolution": lambda x: convolve(x, 1, 1),
    "strided convolution": lambda x: convolve(x, 2, 1),
    "transposed convolution": lambda x: convolve(x, 1, 2),
}


@pytest.mark.parametrize("spec", [P(("x", "y")), P("y", "x")], ids=["rows", "blocks"])
@pytest.mark.parametrize("name", SHIFTS)
def test_a_shift_gathers_nothing(name: str, spec: P, tmp_path: Path) -> None:
    result, program = run_sharded(SHIFTS[name], spec, tmp_path)
    assert_array_equal(result, jax.jit(SHIFTS[name])(FIELD))
    assert "all_gather" not in program


def smooth(rows: Array) -> Array:
    return lax.scan(lambda s, row: (s / 2 + row,) * 2, jnp.zeros(48), rows)[1]


@pytest.mark.parametrize(
    "function",
    [smooth, jax.grad(lambda x: (smooth(x) * x).sum()), lambda x: lax.map(abs, x) + x],
    ids=["scan", "gradient", "map"],
)
def test_a_loop_over_sharded_rows_gathers_outside(
    function: Callable, tmp_path: Path
) -> None:
    result, program = run_sharded(function, P(("x", "y")), tmp_path)
    assert_allclose(result, jax.jit(function)(FIELD), rtol=1e-6)
    gathers = [line for line in program.splitlines() if "all_gather" in line]
    assert gathers
    assert not any(line.startswith(" " * 6) for line in gathers)


@pytest.mark.parametrize(
    "function",
    [
        jnp.linalg.inv,
        jnp.linalg.cholesky,
        jnp.linalg.eigvalsh,
        lambda a: jnp.linalg.slogdet(a)[1],
        lambda a: abs(jnp.linalg.qr(a)[1]),
        lambda a: jnp.linalg.svd(a)[1],
        lambda a: jnp.linalg.solve(a, a + 1),
    ],
)
def test_a_stack_is_factorised_where_it_lies(
    function: Callable, tmp_path: Path
) -> None:
    def on_stack(x: Array) -> Array:
        a = x.reshape(64, 6, 8)
        return function(a @ a.mT / 200 + jnp.eye(6))

    result, program = run_sharded(on_stack, P(("x", "y")), tmp_path)
    assert_allclose(result, jax.jit(on_stack)(FIELD), atol=1e-5)
    assert "all_gather" not in program
