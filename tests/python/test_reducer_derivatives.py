"""Scans and reductions keep their digits and their order under JAX's differentiation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture(autouse=True)
def started_backends():
    """JAX loads no plugin before."""
    jax.devices()


def reduction(reducer, initial):
    return lambda x: lax.reduce(x, jnp.asarray(initial, x.dtype), reducer, (0,))


def value_and_derivatives(function, x):
    value, tangent = jax.jvp(function, (x,), (x,))
    return value, tangent, *jax.vjp(function, x)[1](jnp.ones_like(value))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize(
    "function",
    [
        lax.cumlogsumexp,
        lambda x: lax.cummax(x.at[0].set(3)),
        reduction(jnp.logaddexp, -np.inf),
        reduction(lambda a, b: lax.sqrt(a * a + b * b), 0),
        reduction(lambda a, b: a + b + lax.mul(a * b, a.dtype.type(2**-10)), 0),
    ],
)
def test_narrow_floats_round_once(function, dtype):
    x = np.random.default_rng(0).uniform(1, 2, (999, 3)).astype(dtype)
    differentiate = jax.jit(value_and_derivatives, static_argnums=0)
    results = differentiate(function, x)
    assert_array_equal(results[0], jax.jit(function)(x))
    info = jnp.finfo(dtype)
    for got, want in zip(results, differentiate(function, x.astype("f4")), strict=True):
        assert got.dtype == dtype
        assert_allclose(
            got.astype("f4"),
            want,
            rtol=0.51 * float(info.eps),
            atol=float(info.smallest_subnormal),
        )


def test_a_reducer_keeps_its_own_rule_for_higher_derivatives():
    hessian = jax.hessian(reduction(jnp.logaddexp, -1000))(jnp.zeros(4, jnp.bfloat16))
    assert_array_equal(hessian.astype("f4"), np.eye(4) / 4 - 1 / 16)


def test_a_reducer_that_reads_bits_or_branches_keeps_its_type():
    def larger(a, b):
        return lax.cond(a.view(jnp.int16) > b.view(jnp.int16), lambda: a, lambda: b)

    gradient = jax.grad(reduction(larger, 0))(jnp.array([1, 5, 2], jnp.bfloat16))
    assert_array_equal(gradient.astype("f4"), [0, 1, 0])


def test_terms_stay_in_order():
    def chain(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    def affine_maps(slopes, offsets, start):
        return lax.reduce((slopes, offsets), (np.float64(1), start), chain, (2, 0))[1]

    slopes, offsets = np.random.default_rng(0).normal(size=(2, 3, 2, 5))
    with jax.enable_x64(True):
        check_grads(jax.jit(affine_maps), (slopes, offsets, np.float64(0.5)), order=2)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32])
def test_reduction_with_indices(dtype):
    def greatest(x):
        def pick(a, b):
            return tuple(
                jnp.where(a[0] > b[0], *both) for both in zip(a, b, strict=True)
            )

        value, index = lax.reduce((x, jnp.arange(x.size)), (dtype(0), 0), pick, (0,))
        return value * index

    for factors, want in ([1, 2, 7, 3, 4], [0, 0, 2, 0, 0]), ([], []):
        assert_array_equal(jax.grad(greatest)(jnp.array(factors, dtype)), want)


def test_gradient_of_sharded_reductions():
    x = np.ones((4, 8), jnp.bfloat16)
    rows = PartitionSpec("rows")
    slopes = jax.vmap(jax.grad(reduction(lambda a, b: a * b + a + b, 0)))
    with jax.set_mesh(jax.make_mesh((4,), ("rows",))):
        for function in slopes, jax.shard_map(slopes, out_specs=rows):
            assert_array_equal(jax.jit(function)(jax.device_put(x, rows)), x * 128)
