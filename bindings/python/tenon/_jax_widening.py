"""Runs a function that JAX has traced for narrow floats in `float32`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Literal, jaxpr_as_fun, jaxprs_in_params, primitives

from tenon._jax_lowering import Values

# What these give depends on the format, and not only on the values.
_BOUND_TO_TYPES = lax.bitcast_convert_type_p, lax.nextafter_p


def widened(x: Any) -> Any:
    wide = _wide_type(jax.typeof(x).dtype)
    return x if wide == jax.typeof(x).dtype else lax.convert_element_type(x, wide)


def widened_function(closed_jaxpr: Any) -> Any:
    """It takes and gives `float32` in place of each narrower float."""
    if all(_wide_type(aval.dtype) == aval.dtype for aval in closed_jaxpr.in_avals):
        return jaxpr_as_fun(closed_jaxpr)
    return functools.partial(_evaluate, closed_jaxpr)


def _wide_type(dtype: Any) -> Any:
    is_narrow = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return jnp.dtype(jnp.float32) if is_narrow else dtype


def _type_of(atom: Any) -> Any:
    return atom.aval.dtype


def _evaluate(closed_jaxpr: Any, *arguments: Any) -> Values:
    jaxpr = closed_jaxpr.jaxpr
    values = dict(zip(jaxpr.constvars, map(widened, closed_jaxpr.consts), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Any:
        if isinstance(atom, Literal):
            return jnp.asarray(atom.val, _wide_type(_type_of(atom)))
        return values[atom]

    for equation in jaxpr.eqns:
        results = _apply_wide(equation, [read(atom) for atom in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply_wide(equation: Any, operands: Values) -> Any:
    primitive, params = equation.primitive, equation.params
    if primitive is primitives.jit_p:
        return _evaluate(params["jaxpr"], *operands)
    if primitive is primitives.custom_jvp_call_p and _has_only_floats(equation):
        return _with_own_derivative(equation)(*operands)
    if primitive is lax.convert_element_type_p:
        return [lax.convert_element_type(operands[0], _wide_type(params["new_dtype"]))]
    if primitive in _BOUND_TO_TYPES or list(jaxprs_in_params(params)):
        operands = _as_traced(equation, operands)
    return [widened(result) for result in _apply(equation, *operands)]


def _has_only_floats(equation: Any) -> bool:
    atoms = *equation.invars, *equation.outvars
    return all(jnp.issubdtype(_type_of(atom), jnp.floating) for atom in atoms)


def _apply(equation: Any, *operands: Any) -> Values:
    results = equation.primitive.bind(
        *operands, **equation.primitive.get_bind_params(equation.params)
    )
    return results if equation.primitive.multiple_results else [results]


def _as_traced(equation: Any, operands: Values) -> Values:
    pairs = zip(operands, equation.invars, strict=True)
    return [jnp.asarray(x, _type_of(atom)) for x, atom in pairs]


def _with_own_derivative(equation: Any) -> Any:
    """A function such as `logaddexp` keeps its rule, which is widened likewise."""
    function = jax.custom_jvp(widened_function(equation.params["call_jaxpr"]))

    @function.defjvp
    def _(primals: Values, tangents: Values) -> Any:
        narrow = _as_traced(equation, primals)
        rule = functools.partial(jax.jvp, functools.partial(_apply, equation))
        results = _evaluate(jax.make_jaxpr(rule)(narrow, narrow), *primals, *tangents)
        return results[: len(results) // 2], results[len(results) // 2 :]

    return function
