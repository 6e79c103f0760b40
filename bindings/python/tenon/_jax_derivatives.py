"""Rules for the functions that JAX would differentiate wrongly before Tenon sees them."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from tenon._jax_lowering import feature


def register_derivatives() -> None:
    with feature("the derivative of zeta left of -8"):
        from jax.scipy.special import zeta

        zeta.defjvp(functools.partial(_zeta_jvp, zeta.jvp), symbolic_zeros=True)

    with feature("the full range of products under differentiation"):
        rules = ad.primitive_jvps
        for primitive, rule in (
            (lax.reduce_prod_p, _prod_jvp),
            (lax.cumprod_p, _cumprod_jvp),
        ):
            rules[primitive] = functools.partial(rule, rules[primitive])

    jax.clear_caches()  # What has been traced so far holds JAX's rules.


def _zeta_jvp(generic_rule: Any, primals: Any, tangents: Any) -> Any:
    """JAX differentiates a series that does not hold left of -8."""
    value = jax.scipy.special.zeta(*primals)
    s, q = (jnp.asarray(each, value.dtype) for each in primals)
    s_dot, q_dot = tangents
    terms = []
    if not isinstance(s_dot, SymbolicZero):
        along_s = jnp.asarray(s_dot, value.dtype), jnp.zeros_like(q)
        terms.append(generic_rule((s, q), along_s)[1])
    if not isinstance(q_dot, SymbolicZero):
        # As a factor, the NaN outside the domain reaches higher derivatives too.
        domain = jnp.where(jnp.isnan(value), jnp.nan, 1)
        slope = -s * jax.scipy.special.zeta(s + 1, q) * domain
        terms.append(slope * jnp.asarray(q_dot, value.dtype))
    return value, sum(terms, jnp.zeros_like(value))


def _cumprod_jvp(generic_rule: Any, primals: Any, tangents: Any, **params: Any) -> Any:
    """JAX takes the value, too, from a tree of plain products in the operand's type."""
    (x,), (x_dot,) = primals, tangents
    _, tangent = generic_rule((_widened(x),), (_widened(x_dot),), **params)
    return lax.cumprod_p.bind(x, **params), tangent.astype(x.dtype)


def _prod_jvp(generic_rule: Any, primals: Any, tangents: Any, **params: Any) -> Any:
    """JAX multiplies distant factors first, which may overflow where nothing else does."""
    (x,), (x_dot,), axes = primals, tangents, params["axes"]
    count = math.prod(x.shape[axis] for axis in axes)
    if count <= 2:
        return generic_rule(primals, tangents, **params)
    kept = [axis for axis in range(x.ndim) if axis not in axes]

    def as_columns(array: jax.Array) -> jax.Array:
        shape = count, *(x.shape[axis] for axis in kept)
        return _widened(array).transpose(*axes, *kept).reshape(shape)

    tangent = (_products_of_others(as_columns(x)) * as_columns(x_dot)).sum(0)
    return lax.reduce_prod_p.bind(x, **params), tangent.astype(x.dtype)


def _products_of_others(x: jax.Array) -> jax.Array:
    """For each element, the product of the rest of its column, without dividing."""
    exponents = _balancing_exponents(lax.stop_gradient(x))
    balanced = _times_power_of_two(x, -exponents)
    one = jnp.ones_like(x[:1])
    before = lax.cumprod(jnp.concatenate([one, balanced[:-1]]))
    after = lax.cumprod(jnp.concatenate([balanced[1:], one]), reverse=True)
    total = exponents.sum(0, dtype=exponents.dtype, keepdims=True)
    return _times_power_of_two(before * after, total - exponents)


def _balancing_exponents(x: jax.Array) -> jax.Array:
    """Without these powers of two, any run of factors has a product near 1."""
    logs = jnp.log2(jnp.abs(x))
    running = jnp.round(lax.cumsum(jnp.where(jnp.isfinite(logs), logs, 0)))
    steps = jnp.diff(running, axis=0, prepend=jnp.zeros_like(running[:1]))
    return steps.astype(f"int{np.finfo(x.dtype).bits}")


def _times_power_of_two(x: jax.Array, exponents: jax.Array) -> jax.Array:
    """By two finite powers. The derivative of `jnp.ldexp` overflows sooner."""
    info = np.finfo(x.dtype)
    whole = jnp.clip(exponents, 2 * info.minexp, -2 * info.minexp)
    for part in whole >> 1, whole - (whole >> 1):
        bits = (part + info.maxexp - 1) << info.nmant
        x = x * lax.bitcast_convert_type(bits, info.dtype).astype(x.dtype)
    return x


def _widened(x: jax.Array) -> jax.Array:
    return x.astype(jnp.float32) if x.dtype.itemsize < 4 else x
