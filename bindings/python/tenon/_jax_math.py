"""Rules for the functions that JAX would expand wrongly before Tenon sees them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir

from tenon._jax_derivatives import register_derivatives
from tenon._jax_lowering import PLATFORM, custom_call, feature


def register_math() -> None:
    with feature("the sign of a complex square root on the negative real axis"):
        from jax._src.interpreters.mlir import _lowerings

        rule = functools.partial(_lower_sqrt, _lowerings[lax.sqrt_p].rule)
        mlir.register_lowering(lax.sqrt_p, rule, platform=PLATFORM)

    with feature("nextafter for floats without a sign"):
        from jax._src.interpreters.mlir import _lowerings

        rule = functools.partial(_lower_nextafter, _lowerings[lax.nextafter_p].rule)
        mlir.register_lowering(lax.nextafter_p, rule, platform=PLATFORM)

    with feature("zeta and polygamma left of -8"):
        from jax._src.export._export import _CUSTOM_CALL_TARGETS_GUARANTEED_STABLE

        for primitive in lax.zeta_p, lax.polygamma_p:
            _CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(f"chlo.{primitive.name}")
            rule = functools.partial(_lower_whole, primitive.name)
            mlir.register_lowering(primitive, rule, platform=PLATFORM)

    # Unlike a lowering, a derivative's rule holds for every platform.
    if _is_default_backend():
        register_derivatives()


def _is_default_backend() -> bool:
    """JAX cannot be asked yet, as it has made no backend."""
    config = jax.config.values
    names = config.get("jax_platform_name") or config["jax_platforms"] or ""
    return names.split(",")[0] == PLATFORM


def _lower_sqrt(generic_rule: Any, ctx: Any, x: Any, **params: Any) -> Any:
    """jaxlib expands a complex root before Tenon sees it, taking -0j for +0j."""
    roots = generic_rule(ctx, x, **params)
    if not jnp.issubdtype(ctx.avals_in[0].dtype, jnp.complexfloating):
        return roots

    def on_the_side_of(z: jax.Array, root: jax.Array) -> jax.Array:
        return lax.complex(root.real, jnp.copysign(root.imag, z.imag))

    both = ctx.replace(avals_in=[*ctx.avals_in, *ctx.avals_out])
    return mlir.lower_fun(on_the_side_of, multiple_results=False)(both, x, *roots)


def _lower_nextafter(generic_rule: Any, ctx: Any, *operands: Any) -> Any:
    """jaxlib expands it before Tenon sees it, taking any float's top bit for a sign."""
    if not ctx.avals_out[0].dtype.name.endswith("fnu"):
        return generic_rule(ctx, *operands)

    def step(x: jax.Array, toward: jax.Array) -> jax.Array:
        moved = (x.view(jnp.uint8) + (toward > x) - (toward < x)).view(x.dtype)
        return jnp.where(jnp.isnan(toward), toward, moved)

    return mlir.lower_fun(step, multiple_results=False)(ctx, *operands)


def _lower_whole(name: str, ctx: Any, *operands: Any) -> Any:
    """Hides a function of chlo in a custom call, which jaxlib cannot expand."""
    alike = ctx.replace(avals_out=[*ctx.avals_out] * len(operands))
    arrays = mlir.lower_fun(jnp.broadcast_arrays)(alike, *operands)
    return custom_call(ctx, f"chlo.{name}", arrays)
