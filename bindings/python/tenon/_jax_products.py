"""Derivatives of products along the first axis, with exponents carried apart."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

# Lower than the exponent of any term that could reach a result.
_EXPONENT_OF_ZERO = -(2**30)


def products_of_others(x: jax.Array) -> jax.Array:
    """For each element, the product of the rest of its column, without dividing."""
    balanced, exponents = _balance(x)
    before = lax.cumprod(_previous(balanced))
    after = lax.cumprod(_next(balanced), reverse=True)
    total = exponents.sum(0, dtype=exponents.dtype, keepdims=True)
    return _times_power_of_two(before * after, total - exponents)


def cumprod_tangent(x: jax.Array, x_dot: jax.Array) -> Any:
    return _cumprod_derivative_p.bind(x, x_dot, transposed=False)


def _cumprod_derivative(x: jax.Array, vector: jax.Array, *, transposed: bool) -> Any:
    """The Jacobian of `cumprod` at `x`, or its transpose, times a vector.

    It scales by the vector's own exponents. JAX could not tell that this is linear, so it
    is a primitive.
    """
    balanced, steps = _balance(x)
    running = lax.cumsum(steps)
    before = lax.cumprod(_previous(balanced))
    exponents = jnp.round(_finite_log2(vector)).astype(steps.dtype)
    digits = _times_power_of_two(vector, -exponents)
    if transposed:
        terms = _next(balanced), digits, exponents + running
        _, sums, scales = lax.associative_scan(_chain, terms, reverse=True)
        return _times_power_of_two(before * sums, scales - steps)
    terms = balanced, before * digits, exponents - steps
    _, sums, scales = lax.associative_scan(_chain, terms)
    return _times_power_of_two(sums, scales + running)


def _chain(first: Any, second: Any) -> Any:
    """Composes two maps of the form `h -> factor * h + digits * 2**exponent`."""
    digits = first[1] * second[0], second[1]
    left, right = (
        jnp.where(each == 0, _EXPONENT_OF_ZERO, exponent)
        for each, exponent in zip(digits, (first[2], second[2]), strict=True)
    )
    larger = jnp.maximum(left, right)
    total = _times_power_of_two(digits[0], left - larger) + _times_power_of_two(
        digits[1], right - larger
    )
    return first[0] * second[0], total, larger


def _second_derivative(x_dot: Any, x: Any, vector: Any, *, transposed: bool) -> Any:
    by_tree = functools.partial(lax.associative_scan, lax.mul)

    def first_derivative(x: jax.Array) -> Any:
        if transposed:
            return jax.vjp(by_tree, x)[1](vector)[0]
        return jax.jvp(by_tree, (x,), (vector,))[1]

    return jax.jvp(first_derivative, (x,), (x_dot,))[1]


def _along_vector(vector_dot: Any, x: Any, _: Any, *, transposed: bool) -> Any:
    return _cumprod_derivative_p.bind(x, vector_dot, transposed=transposed)


def _transpose(cotangent: Any, x: Any, _: Any, *, transposed: bool) -> Any:
    dense = ad.instantiate_zeros(cotangent)
    return None, _cumprod_derivative_p.bind(x, dense, transposed=not transposed)


def _batch(operands: Any, axes: Any, **params: Any) -> Any:
    aligned = jax.vmap(lambda *each: each, tuple(axes), out_axes=1)(*operands)
    return _cumprod_derivative_p.bind(*aligned, **params), 1


_cumprod_derivative_p = Primitive("cumprod_derivative")
_cumprod_derivative_p.def_impl(
    jax.jit(_cumprod_derivative, static_argnames="transposed")
)
_cumprod_derivative_p.def_abstract_eval(lambda x, vector, transposed: vector)
mlir.register_lowering(
    _cumprod_derivative_p, mlir.lower_fun(_cumprod_derivative, multiple_results=False)
)
ad.defjvp(_cumprod_derivative_p, _second_derivative, _along_vector)
ad.primitive_transposes[_cumprod_derivative_p] = _transpose
batching.primitive_batchers[_cumprod_derivative_p] = _batch


def _previous(x: jax.Array) -> jax.Array:
    return jnp.concatenate([jnp.ones_like(x[:1]), x[:-1]])


def _next(x: jax.Array) -> jax.Array:
    return jnp.concatenate([x[1:], jnp.ones_like(x[:1])])


def _balance(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Takes out powers of two, so that any run of factors has a product near 1."""
    running = jnp.round(lax.cumsum(_finite_log2(lax.stop_gradient(x))))
    steps = jnp.diff(running, axis=0, prepend=jnp.zeros_like(running[:1]))
    exponents = steps.astype(f"int{np.finfo(x.dtype).bits}")
    return _times_power_of_two(x, -exponents), exponents


def _finite_log2(x: jax.Array) -> jax.Array:
    logs = jnp.log2(jnp.abs(x))
    return jnp.where(jnp.isfinite(logs), logs, 0)


def _times_power_of_two(x: jax.Array, exponents: jax.Array) -> jax.Array:
    """By two finite powers. The derivative of `jnp.ldexp` overflows sooner."""
    info = np.finfo(x.dtype)
    whole = jnp.clip(exponents, 2 * info.minexp, -2 * info.minexp)
    for part in whole >> 1, whole - (whole >> 1):
        bits = (part + info.maxexp - 1) << info.nmant
        x = x * lax.bitcast_convert_type(bits, info.dtype).astype(x.dtype)
    return x
