"""Rules for the functions that JAX would expand wrongly or slowly before Tenon sees them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from tenon._jax_lowering import Rule, custom_call, generic_rule, register_rule
from tenon._jax_private import Private, feature


def register_math() -> None:
    with feature("the sign of a complex square root on the negative real axis"):
        expand = generic_rule(lax.sqrt_p)
        whole = _whole_rule("mhlo.sqrt")
        register_rule(
            lax.sqrt_p,
            functools.partial(_lower_sqrt, whole, expand),
            functools.partial(
                _lower_sqrt, functools.partial(_signed_root, expand), expand
            ),
        )

    with feature("nextafter for floats without a sign"):
        rule = functools.partial(_lower_nextafter, generic_rule(lax.nextafter_p))
        register_rule(lax.nextafter_p, rule, portable=rule)

    with feature("zeta and polygamma left of -8"):
        for primitive in lax.zeta_p, lax.polygamma_p:
            whole = _whole_rule(f"chlo.{primitive.name}")
            reflected = functools.partial(_reflected, _twin(primitive))
            register_rule(
                primitive, whole, mlir.lower_fun(reflected, multiple_results=False)
            )

    with feature("its own gamma, error and Bessel functions"):
        for primitive in (
            lax.bessel_i1e_p,
            lax.digamma_p,
            lax.erf_inv_p,
            lax.erfc_p,
            lax.lgamma_p,
        ):
            register_rule(primitive, _whole_rule(f"chlo.{primitive.name}"))


def _lower_sqrt(
    if_complex: Rule, if_real: Rule, ctx: Any, x: Any, **params: Any
) -> Any:
    is_complex = jnp.issubdtype(ctx.avals_in[0].dtype, jnp.complexfloating)
    return (if_complex if is_complex else if_real)(ctx, x, **params)


def _signed_root(expand: Rule, ctx: Any, x: Any, **params: Any) -> Any:
    """jaxlib's expansion of a complex root takes -0j for +0j."""
    roots = expand(ctx, x, **params)

    def on_the_side_of(z: jax.Array, root: jax.Array) -> jax.Array:
        return lax.complex(root.real, jnp.copysign(root.imag, z.imag))

    both = ctx.replace(avals_in=[*ctx.avals_in, *ctx.avals_out])
    return mlir.lower_fun(on_the_side_of, multiple_results=False)(both, x, *roots)


def _lower_nextafter(expand: Any, ctx: Any, *operands: Any) -> Any:
    """jaxlib expands it before Tenon sees it, taking any float's top bit for a sign."""
    if not ctx.avals_out[0].dtype.name.endswith("fnu"):
        return expand(ctx, *operands)

    def step(x: jax.Array, toward: jax.Array) -> jax.Array:
        moved = (x.view(jnp.uint8) + (toward > x) - (toward < x)).view(x.dtype)
        return jnp.where(jnp.isnan(toward), toward, moved)

    return mlir.lower_fun(step, multiple_results=False)(ctx, *operands)


def _whole_rule(target: str) -> Rule:
    """Hides a function in a custom call, which jaxlib cannot expand."""
    Private.EXPORTABLE_TARGETS.get().add(target)

    def lower(ctx: Any, *operands: Any, **_accuracy: Any) -> Any:
        if len(operands) > 1:
            alike = ctx.replace(avals_out=[*ctx.avals_out] * len(operands))
            operands = mlir.lower_fun(jnp.broadcast_arrays)(alike, *operands)
        return custom_call(ctx, target, operands)

    return lower


def _twin(primitive: Any) -> Any:
    """Returns a primitive that keeps JAX's rule, for a new rule to be made of."""
    twin = Primitive(primitive.name)
    twin.def_effectful_abstract_eval(primitive.abstract_eval)
    mlir.register_lowering(twin, generic_rule(primitive))
    return twin


def _reflected(function: Any, order: jax.Array, q: jax.Array) -> jax.Array:
    """JAX's zeta and polygamma hold for a positive q, so a negative one is reflected.

    Both are multiples of a sum of powers of q + k. Its terms below zero are those from
    1 - fraction up to -q, with the sign of the power.
    """
    order, q = jnp.broadcast_arrays(order, q)
    power = order + 1 if function.name == "polygamma" else order
    fraction = q - jnp.floor(q)
    reflects = (q < -1) & (fraction > 0) & (power > 1) & (power == jnp.floor(power))
    above = function.bind(order, jnp.where(reflects, fraction, q))
    below = function.bind(order, 1 - fraction) - function.bind(order, 1 - q)
    return jnp.where(reflects, above + (1 - 2 * (power % 2)) * below, above)
