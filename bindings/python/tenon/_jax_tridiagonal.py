"""Solves tridiagonal systems by elimination with row exchanges, as LAPACK's gtsv does.

JAX's own fallback exchanges no rows, so a small pivot spoils its answer.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


class _Row(NamedTuple):
    """An equation's coefficients, from the column being eliminated, and right sides.

    The coefficients have a last axis of 1, which broadcasts against the right sides.
    """

    first: jax.Array
    second: jax.Array
    third: jax.Array
    sides: jax.Array


def solve_tridiagonal(
    below: jax.Array,
    diagonal: jax.Array,
    above: jax.Array,
    sides: jax.Array,
    *,
    perturb_singular: bool = False,
) -> jax.Array:
    """A singular system gets NaNs, unless its pivots may be perturbed."""
    if sides.size == 0:
        return sides
    # The last of `above` lies outside the matrix.
    above = jnp.concatenate([above[..., :-1], jnp.zeros_like(above[..., :1])], -1)
    parts = below[..., None], diagonal[..., None], above[..., None], sides
    upper = _eliminate(_Row(*(jnp.moveaxis(x, -2, 0) for x in parts)))
    solution = _substitute(upper, _perturbation(upper) if perturb_singular else None)
    if not perturb_singular:
        solution = jnp.where(
            (upper.first == 0).any(0, keepdims=True), jnp.nan, solution
        )
    return jnp.moveaxis(solution, 0, -2)


def _eliminate(rows: _Row) -> _Row:
    """Returns the rows of an upper triangular system with the same solution."""

    def step(held: _Row, following: _Row) -> tuple[_Row, _Row]:
        exchanges = abs(following.first) > abs(held.first)
        pairs = list(zip(held, following, strict=True))
        pivot = _Row(*(jnp.where(exchanges, b, a) for a, b in pairs))
        other = _Row(*(jnp.where(exchanges, a, b) for a, b in pairs))
        factor = other.first / jnp.where(pivot.first == 0, 1, pivot.first)
        _, second, third, sides = (
            a - factor * b for a, b in zip(other, pivot, strict=True)
        )
        return _Row(second, third, jnp.zeros_like(third), sides), pivot

    _, first, second, sides = (part[0] for part in rows)
    top = _Row(first, second, jnp.zeros_like(second), sides)
    # A row of zeros after the last makes that one a pivot too.
    rest = _Row(*(jnp.concatenate([x[1:], jnp.zeros_like(x[:1])]) for x in rows))
    return lax.scan(step, top, rest)[1]


def _perturbation(upper: _Row) -> jax.Array:
    """The size of the rounding errors in each system's pivots."""
    largest = jnp.maximum(abs(upper.first), abs(upper.second))
    largest = jnp.maximum(largest, abs(upper.third)).max(0)
    return jnp.where(largest == 0, 1, largest) * float(np.finfo(largest.dtype).eps)


def _substitute(upper: _Row, perturbation: jax.Array | None) -> jax.Array:
    Known = tuple[jax.Array, jax.Array]

    def step(known: Known, row: _Row) -> tuple[Known, jax.Array]:
        rest = row.sides - row.second * known[0] - row.third * known[1]
        pivot = row.first
        if perturbation is not None:
            # Only a pivot that would overflow the quotient is replaced.
            least = abs(rest).max(-1, keepdims=True) * np.finfo(rest.dtype).tiny
            enough = jnp.maximum(perturbation, least).astype(pivot.dtype)
            pivot = jnp.where(abs(pivot) <= least, enough, pivot)
        unknown = rest / pivot
        return (unknown, known[0]), unknown

    zeros = jnp.zeros_like(upper.sides[0])
    return lax.scan(step, (zeros, zeros), upper, reverse=True)[1]
