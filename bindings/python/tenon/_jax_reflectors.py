"""Multiplies by the Q of a QR factorisation, a panel of reflectors at a time.

JAX's own fallback passes over the whole matrix for each reflector.
"""

import jax
import jax.numpy as jnp
from jax import export, lax

_PANEL = 64


def multiply_by_q(
    factors: jax.Array, taus: jax.Array, c: jax.Array, *, left: bool, transpose: bool
) -> jax.Array:
    if not left:
        product = multiply_by_q(
            factors, taus, c.mT.conj(), left=True, transpose=not transpose
        )
        return product.mT.conj()
    if taus.size == 0 or c.size == 0:
        return c

    def apply_panel(
        c: jax.Array, panel: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, None]:
        vectors, scales = panel
        mixer = _mixer(vectors, scales)
        mixer = mixer.mT.conj() if transpose else mixer
        return c - vectors.mT @ (mixer @ (vectors.conj() @ c)), None

    with jax.default_matmul_precision("highest"):
        return lax.scan(apply_panel, c, _panels(factors, taus), reverse=not transpose)[
            0
        ]


def _panels(factors: jax.Array, taus: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The reflectors' vectors, as rows, and their scales, with panels as the first axis."""
    *batch, count = taus.shape
    width = 1 if export.is_symbolic_dim(count) else min(count, _PANEL)
    length = factors.shape[-2]
    # Reflectors with a scale of zero change nothing, and fill up the last panel.
    padding = [(0, 0)] * len(batch) + [(0, -count % width)]
    diagonal = lax.broadcast(jnp.eye(count, length, dtype=taus.dtype), batch)
    vectors = jnp.pad(
        jnp.triu(factors[..., :count].mT, 1) + diagonal, [*padding, (0, 0)]
    )
    return (
        jnp.moveaxis(vectors.reshape(*batch, -1, width, length), -3, 0),
        jnp.moveaxis(jnp.pad(taus, padding).reshape(*batch, -1, width, 1), -3, 0),
    )


def _mixer(vectors: jax.Array, scales: jax.Array) -> jax.Array:
    """The triangle T for which the panel's product is I - V T V^H."""
    identity = jnp.eye(scales.shape[-2], dtype=scales.dtype)
    return lax.linalg.triangular_solve(
        scales * (vectors.conj() @ vectors.mT),
        scales * lax.broadcast(identity, scales.shape[:-2]),
        left_side=True,
        unit_diagonal=True,
    )
