"""Rules for the functions that JAX would differentiate wrongly before Tenon sees them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from tenon._jax_lowering import Values
from tenon._jax_private import feature
from tenon._jax_products import cumprod_tangent, products_of_others
from tenon._jax_widening import widened, widened_function


def register_derivatives() -> None:
    with feature("the derivative of zeta left of -8"):
        from jax.scipy.special import zeta

        zeta.defjvp(functools.partial(_zeta_jvp, zeta.jvp), symbolic_zeros=True)

    with feature("the range and digits of reductions and scans under differentiation"):
        rules = ad.primitive_jvps
        rules[lax.reduce_p] = _reduce_jvp
        rules[lax.reduce_prod_p] = functools.partial(
            _prod_jvp, rules[lax.reduce_prod_p]
        )
        rules[lax.cumprod_p] = _cumprod_jvp
        for scan in lax.cumlogsumexp_p, lax.cummax_p, lax.cummin_p:
            rules[scan] = functools.partial(_scan_jvp, scan, rules[scan])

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


def _scan_jvp(
    scan: Any, generic_rule: Any, primals: Any, tangents: Any, **params: Any
) -> Any:
    """JAX takes the value, too, from a tree of plain ops in the operand's type."""
    (x,), (x_dot,) = primals, tangents
    _, tangent = generic_rule((widened(x),), (widened(x_dot),), **params)
    return scan.bind(x, **params), tangent.astype(x.dtype)


def _cumprod_jvp(primals: Any, tangents: Any, *, axis: int, reverse: bool) -> Any:
    (x,), (x_dot,) = primals, tangents
    order = slice(None, None, -1 if reverse else 1)
    columns = (jnp.moveaxis(widened(each), axis, 0)[order] for each in (x, x_dot))
    tangent = jnp.moveaxis(cumprod_tangent(*columns)[order], 0, axis)
    return lax.cumprod(x, axis, reverse), tangent.astype(x.dtype)


def _prod_jvp(generic_rule: Any, primals: Any, tangents: Any, **params: Any) -> Any:
    """JAX multiplies distant factors first, which may overflow where nothing else does."""
    (x,), (x_dot,), axes = primals, tangents, params["axes"]
    if math.prod(x.shape[axis] for axis in axes) <= 2:
        return generic_rule(primals, tangents, **params)
    slopes = products_of_others(_as_wide_columns(x, axes))
    tangent = (slopes * _as_wide_columns(x_dot, axes)).sum(0)
    return lax.reduce_prod_p.bind(x, **params), tangent.astype(x.dtype)


def _reduce_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    """JAX's tree is in the operands' types, reorders the terms and gives the value too."""
    count = len(primals) // 2
    axes = sorted(params["dimensions"])
    combine = widened_function(params["jaxpr"])
    one_in_front = [(1, 0, 0)] + [(0, 0, 0)] * (primals[0].ndim - len(axes))
    for _ in one_in_front:
        combine = jax.vmap(combine)

    def by_tree(*operands: jax.Array) -> Values:
        columns = [
            lax.pad(_as_wide_columns(x, axes), widened(initial), one_in_front)
            for x, initial in zip(operands[:count], operands[count:], strict=True)
        ]
        totals = _fold_neighbours(combine, columns)
        return [y.astype(x.dtype) for y, x in zip(totals, operands, strict=False)]

    dense = tuple(map(ad.instantiate_zeros, tangents))
    _, results_dot = jax.jvp(by_tree, tuple(primals), dense)
    return lax.reduce_p.bind(*primals, **params), results_dot


def _fold_neighbours(combine: Callable[..., Values], columns: Values) -> Values:
    while (length := len(columns[0])) > 1:
        paired = length - length % 2
        sides = [
            lax.slice_in_dim(x, first, paired, 2) for first in (0, 1) for x in columns
        ]
        columns = [
            jnp.concatenate([pairs, x[paired:]])
            for pairs, x in zip(combine(*sides), columns, strict=True)
        ]
    return [x[0] for x in columns]


def _as_wide_columns(x: jax.Array, axes: Values) -> Any:
    """Makes `axes` one, the first."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = math.prod(x.shape[axis] for axis in axes), *(x.shape[axis] for axis in kept)
    return widened(x).transpose(*axes, *kept).reshape(shape)
