"""Small programs cut down from the library workloads that gain least, for `compare.py --programs`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from programs import Builder, Program, Rng, Tree, Workload

WORKLOADS: dict[str, Workload] = {}


def idiom(builder: Builder) -> Builder:
    WORKLOADS[builder.__name__] = Workload(builder, "idioms", tol=1e-4, x64=True)
    return builder


def complex_normal(rng: Rng, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def repeated(trips: int, step: Callable[..., Array], x: Array, *fixed: Any) -> Array:
    return lax.fori_loop(0, trips, lambda i, x: step(x, *fixed), x)


@idiom
def masked_row_update(rng: Rng, scale: str) -> Program:
    """vmap turns `cond` and `while_loop` into selects of the whole state."""

    def chain(rows: Array, x: Array, n: Array) -> Array:
        def step(state: Tree) -> Tree:
            i, rows = state
            return i + 1, lax.cond(
                i % 2 == 0, lambda: rows.at[i % 6].set(x + i), lambda: rows
            )

        return lax.while_loop(lambda state: state[0] < n, step, (0 * n, rows))[1]

    return jax.vmap(chain), (
        rng.standard_normal((16, 6, 501)),
        rng.standard_normal((16, 501)),
        np.full(16, 300),
    )


@idiom
def mapped_loop_changes_one_element(rng: Rng, scale: str) -> Program:
    def walk(tree: Array, n: Array) -> Array:
        def step(state: Tree) -> Tree:
            return state[0] + 1, state[1].at[state[0] % 65, 3].add(1.0)

        return lax.while_loop(lambda state: state[0] < n, step, (0 * n, tree))[1]

    return jax.vmap(walk), (rng.standard_normal((64, 65, 18)), rng.integers(1, 300, 64))


@idiom
def student_t_terms(rng: Rng, scale: str) -> Program:
    def step(x: Array) -> Array:
        slope = jax.grad(lambda x: jnp.log1p(jnp.exp(-2 * x) / 5).sum())(x)
        return x + 1e-3 * slope + 1e-3 * jnp.log1p(x * x)

    return lambda x: repeated(300, step, x), (rng.standard_normal((16, 500)),)


@idiom
def complex_norm(rng: Rng, scale: str) -> Program:
    """It spills vectors, which is slow if they are unaligned and cross a page."""

    def step(y: Array) -> Array:
        return y * (1 + 1e-9 * jnp.abs(y / (1e-6 + jnp.abs(y))).sum())

    return lambda y: repeated(200, step, y), (complex_normal(rng, 4, 32, 32),)


@idiom
def sparse_product(rng: Rng, scale: str) -> Program:
    def step(x: Array, values: Array, rows: Array, columns: Array) -> Array:
        return jnp.zeros_like(x).at[rows].add(values * x[columns]) / 4

    rows = np.repeat(np.arange(40_000, dtype=np.int32), 5)
    columns = (rows + np.tile(np.int32([-200, -1, 0, 1, 200]), 40_000)) % 40_000
    args = rng.standard_normal(40_000), rng.standard_normal(200_000), rows, columns
    return lambda *args: repeated(30, step, *args), args


@idiom
def stacked_qr(rng: Rng, scale: str) -> Program:
    return lambda a: jnp.abs(jnp.linalg.qr(a, mode="r")), (
        rng.standard_normal((256, 105, 5)),
    )


@idiom
def stacked_solve(rng: Rng, scale: str) -> Program:
    return jnp.linalg.solve, (
        rng.standard_normal((4096, 6, 6)) + 6 * np.eye(6),
        rng.standard_normal((4096, 6, 1)),
    )


@idiom
def decode_two_rows(rng: Rng, scale: str) -> Program:
    x, w = (
        rng.standard_normal(shape, np.float32) for shape in ((2, 2048), (2048, 8192))
    )
    return jnp.matmul, (x, w)
