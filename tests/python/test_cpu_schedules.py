"""The CPU's schedules for indexing, short rows and padding, on arrays large enough to get them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from xla_oracle import xla_device


def whole(*shape: int, high: int = 8, dtype: Any = np.float32) -> np.ndarray:
    return np.random.default_rng(shape).integers(-high, high, shape).astype(dtype)


def places(count: int, high: int) -> np.ndarray:
    """Some lie out of bounds on each side."""
    return whole(count, high=high + high // 16 + 1, dtype=np.int32)


def run(function: Callable, *arguments: Any, device: Any = None) -> list[np.ndarray]:
    with jax.enable_x64(True):
        results = jax.jit(function)(*jax.device_put(arguments, device))
    return [np.asarray(x) for x in jax.tree.leaves(results)]


def pool(x: jax.Array, size: int, stride: int) -> jax.Array:
    return lax.reduce_window(
        x, 0.0, lax.add, (1, size, size), (1, stride, stride), "SAME"
    )


def with_nans(x: np.ndarray) -> np.ndarray:
    return np.where(whole(*x.shape, 1, high=200)[..., 0] == 0, np.nan, x)


CASES = {
    "scatter into copies": (
        lambda x, i, u: (x.at[i].add(u), x.at[i].max(u), x[:, 0].at[i].min(u[:, 0])),
        whole(50, 3),
        places(40_003, 50),
        whole(40_003, 3, high=99),
    ),
    "scatter of wide rows": (
        lambda x, i, u: x.at[i].add(u),
        whole(900, 37, dtype=np.float64),
        places(5001, 900),
        whole(5001, 37, dtype=np.float64),
    ),
    "scatter of columns": (
        lambda x, i, u: (x.at[:, i].add(u), x.reshape(300, 7).T.at[:, i].add(u.T.T)),
        whole(7, 300),
        places(5001, 300),
        whole(7, 5001),
    ),
    "scatter into a transpose": (
        lambda x, i, u: x.transpose(2, 0, 1).at[:, :, i].add(u.transpose(2, 1, 0)),
        whole(3, 40, 5),
        places(200, 40),
        whole(200, 3, 5),
    ),
    "batch of scatters": (
        jax.vmap(lambda x, i: x.at[i].add(jnp.abs(i) % 3)),
        whole(5, 4000, dtype=np.int32),
        places(45_000, 4000).reshape(5, -1),
    ),
    "points": (
        lambda x, i: (
            x.at[i, i % 9].get(mode="fill", fill_value=0),
            x.at[i, i // 9].add(1),
        ),
        whole(70, 9),
        places(3001, 70),
    ),
    "short rows": (
        lambda x: (x.sum(1), x.max(1) * 2, (x > 6).any(1), x[:, :9] @ x[0, :9]),
        whole(1003, 77),
    ),
    "short rows in two axes": (
        lambda x: x.sum((1, 3)),
        whole(9, 3, 5, 7, dtype=np.float64),
    ),
    "few columns": (lambda x: (x.sum(1), x.min(1)), whole(3, 700, 41, high=999)),
    "positions of extrema": (
        lambda x: [
            f(x, axis) for f in (jnp.argmax, jnp.argmin) for axis in (0, 1, None)
        ],
        with_nans(whole(301, 130)),
    ),
    "positions of extreme integers": (
        lambda x: (x.argmax(1), x.argmin(0), jnp.full_like(x, -128).argmax(0)),
        whole(301, 130, dtype=np.int8),
    ),
    "long scans": (
        lambda x: (jnp.cumsum(x), lax.cummax(jnp.cumsum(x) * 1.0, reverse=True)),
        whole(140_003, dtype=np.int32),
    ),
    "shared sort": (
        lambda x: (x.argsort(), (x * 0).argsort(), jnp.sort(x.astype(float) * 0.3)),
        with_nans(whole(40_001, high=3000)),
    ),
    "sort of narrow keys": (jnp.argsort, whole(20_001, high=100, dtype=np.int8)),
    "sort of many rows": (
        lambda x: (x.argsort(0), x.astype(np.int64).argsort(1), x[:, :2].argsort()),
        whole(131, 67),
    ),
    "sort by three keys": (
        lambda x: jnp.lexsort((x[0], x[1] > 0, with_nans(np.ones(999)) * x[2])),
        whole(3, 999, high=4),
    ),
    "top k": (
        lambda x: [lax.top_k(x[:, :n], k) for n in (9, 1001) for k in (1, 2, 8)],
        whole(35, 1001, high=300),
    ),
    "pads": (
        lambda x: (
            jnp.pad(x, (2, 3)),
            lax.pad(x, np.uint8(9), [(0, 0, 0), (1, -2, 2)]),
        ),
        whole(130, 301, dtype=np.uint8),
    ),
    "interleaving": (lambda x: lax.associative_scan(jnp.add, x), whole(70_001)),
    "pooling and its gradient": (
        lambda x: (pool(x, 3, 1), jax.grad(lambda x: (pool(x, 3, 2) ** 2).sum())(x)),
        whole(3, 90, 91),
    ),
    "rows of three": (
        lambda x: (x * x[:, :1] + x[0], jnp.repeat(x, 5, 1)),
        whole(9001, 3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_exact_results(name: str) -> None:
    expected = run(*CASES[name], device=xla_device())
    for got, want in zip(run(*CASES[name]), expected, strict=True):
        assert_array_equal(got, want)


@pytest.mark.parametrize("size", [3, 900, 30_000])
@pytest.mark.parametrize("ascends", [False, True])
def test_a_sparse_product_adds_in_order(size: int, ascends: bool) -> None:
    rng = np.random.default_rng(size)
    rows, columns = rng.integers(0, size, (2, 100_003))
    if ascends:
        rows.sort()
        rows[50_000] = 0
    x, values = rng.normal(size=size), rng.normal(size=rows.size)
    expected = x.copy()
    np.add.at(expected, rows, values * x[columns])
    (got,) = run(lambda x, v, i, j: x.at[i].add(v * x[j]), x, values, rows, columns)
    assert_array_equal(got, expected)


def test_one_row_of_huge_terms_leaves_its_neighbours_their_digits() -> None:
    x = np.full((40, 32), 1e-44, np.float32)
    x[3] = np.tile(np.float32([3e38, -3e38]), 16)
    (got,) = run(lambda x: x.sum(1), x)
    assert_array_equal(got, x.astype(float).sum(1).astype(np.float32))


@pytest.mark.parametrize("shape", [(20_001,), (3, 9000), (50, 700)])
def test_a_costly_scan_along_the_last_axis(shape: tuple[int, ...]) -> None:
    x = whole(*shape)
    (got,) = run(lambda x: lax.cumlogsumexp(x, x.ndim - 1), x)
    assert_allclose(got, np.logaddexp.accumulate(x.astype(float), -1), atol=1e-5)


@pytest.mark.parametrize("length", [8, 61, 5003])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum_among_math_functions_is_still_one_chain(length, reverse):
    def running(x):
        return lax.cumsum(x, 1, reverse=reverse)

    x = np.random.default_rng(0).standard_normal((3, length), np.float32)
    fused = jax.jit(lambda x: jnp.log(running(jnp.exp(x))))(x)
    assert_array_equal(fused, jnp.log(jax.jit(running)(jnp.exp(x))))
