"""Products keep their range under JAX's differentiation."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from child import run_script
from jax.sharding import PartitionSpec
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture(autouse=True)
def started_backends():
    """JAX loads no plugin before."""
    jax.devices()


def derivative(x, order):
    """Of the product of a vector, in a wider type."""
    x = x.astype(np.clongdouble)
    result = np.zeros(x.shape * order, x.dtype)
    for taken in itertools.permutations(range(x.size), order):
        result[taken] = np.delete(x, taken).prod()
    return result


@pytest.mark.parametrize("dtype", ["f4", "c8", "f8", jnp.bfloat16])
@pytest.mark.parametrize(
    "factors",
    [
        [1e3, 1e-3] * 32,
        [1e30, 1e30, 1e-30, -1e-30],
        [1e-18, 1e-18, 1e-18],
        [1e30, 1e30, 0, 1e-30],
        [0, 1e30, 0, 1e30, 5],
    ],
)
def test_gradient_of_a_product(factors, dtype):
    x = np.array(factors, dtype)
    with jax.enable_x64(True):
        slope = jax.value_and_grad(jnp.prod, holomorphic=dtype == "c8")
        value, gradient = jax.jit(slope)(x)
        assert_array_equal(value, jnp.prod(x))
    want = derivative(x.astype(complex), 1).astype(complex)
    rtol = float(jnp.finfo(dtype).eps) * (1 if x.itemsize == 2 else x.size)
    assert_allclose(np.asarray(gradient).astype(complex), want, rtol=rtol)


@pytest.mark.parametrize(
    "factors", [[2, 0, 3, -5], [0, 7, 0, 3], [0, 0, 0, 2], [1e15, 1e-15, 1e15, 1e-15]]
)
def test_higher_derivatives_of_a_product(factors):
    x = np.float32(factors)
    for order, function in (
        (1, jax.jacfwd(jnp.prod)),
        (2, jax.hessian(jnp.prod)),
        (2, jax.jacrev(jax.grad(jnp.prod))),
        (3, jax.jacfwd(jax.hessian(jnp.prod))),
    ):
        assert_allclose(jax.jit(function)(x), derivative(x, order).real, rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.prod((2, 0)),
        lambda x: x.prod(0),
        lambda x: x[:, :0].prod(1) + x[:, 0],
        jax.vmap(jnp.prod, 1),
        lambda x: jax.lax.cumprod(x, 1, reverse=True),
        lambda x: x[:, :0].cumprod(1).sum(1) + x[:, :1].cumprod(1)[:, 0],
        jax.vmap(jnp.cumprod, 1),
    ],
)
def test_derivatives_along_any_axes(function):
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 2)).view(complex)[..., 0]
    x[0, 1, 2] = 0
    with jax.enable_x64(True):
        check_grads(jax.jit(function), (x,), order=2)


def test_gradient_of_sharded_products():
    x = np.tile(np.float32([2.0**20, 2.0**-20]), (4, 16))
    rows = PartitionSpec("rows")
    slopes = jax.vmap(jax.grad(jnp.prod))
    with jax.set_mesh(jax.make_mesh((4,), ("rows",))):
        for function in (
            slopes,
            jax.grad(lambda x: x.prod(1).sum()),
            jax.shard_map(slopes, out_specs=rows),
        ):
            assert_array_equal(jax.jit(function)(jax.device_put(x, rows)), 1 / x)


def test_running_product_keeps_its_value():
    x = np.float32([2.0**100, 2.0**100, 2.0**-100, 2.0**-100])
    value, _ = jax.jvp(jnp.cumprod, (x,), (x,))
    assert_array_equal(value, [2.0**100, np.inf, 2.0**100, 1])


def jacobian_of_running_products(x):
    x = x.astype(np.clongdouble)
    result = np.zeros(x.shape * 2, x.dtype)
    for last, taken in zip(*np.tril_indices(x.size), strict=True):
        result[last, taken] = np.delete(x[: last + 1], taken).prod()
    return result.astype(complex)


@pytest.mark.parametrize("dtype", ["f4", "c8", jnp.bfloat16])
@pytest.mark.parametrize(
    ("factors", "size"),
    [
        ([1e-10, 1e-10, 1e-10, 1, 1e20, -1e25], 1),
        ([1e10, 1e10, 1e10, 1, 1e-25, 1e-25], 1e-3),
        ([0, 0, 1e30, 1e30, 1e30], 1),
        ([1e-15, 1e-15, 0, 1e25, 1e25], 1),
        ([1e-30, 1e-30], 1),
        ([1e-36, 2], 1e30),
        ([1e36, 2], 1e-30),
    ],
)
def test_derivative_of_running_products(factors, size, dtype):
    x = np.array(factors, dtype)
    vectors = (size * np.eye(x.size)).astype(dtype)
    want = jacobian_of_running_products(x.astype(complex)) * complex(vectors[0, 0])
    want = want.astype("c8") if dtype == "c8" else want.real.astype(dtype)
    columns = jax.vmap(lambda v: jax.jvp(jnp.cumprod, (x,), (v,))[1], out_axes=1)
    rows = jax.vmap(lambda v: jax.vjp(jnp.cumprod, x)[1](v)[0])
    rtol = float(jnp.finfo(dtype).eps) * (1 if x.itemsize == 2 else x.size)
    for function in columns, rows:
        got = np.asarray(jax.jit(function)(vectors))
        assert_allclose(got.astype(complex), want.astype(complex), rtol=rtol)


def test_gradient_of_sharded_running_products():
    x = np.tile(np.float32([2.0**20, 2.0**-20]), (4, 4))
    rows = PartitionSpec("rows")
    slopes = jax.vmap(jax.grad(lambda x: x.cumprod()[-1]))
    with jax.set_mesh(jax.make_mesh((4,), ("rows",))):
        for function in (
            slopes,
            jax.grad(lambda x: x.cumprod(1)[:, -1].sum()),
            jax.shard_map(slopes, out_specs=rows),
        ):
            assert_array_equal(jax.jit(function)(jax.device_put(x, rows)), 1 / x)


def test_rules_stay_where_another_backend_is_the_default():
    script = """
import jax
from jax.interpreters.ad import primitive_jvps
def rules():
    products = jax.lax.reduce_prod_p, jax.lax.cumprod_p
    return [primitive_jvps[each] for each in products], jax.scipy.special.zeta.jvp
before = rules()
jax.devices("tenon")
assert rules() == before
"""
    run_script(script, JAX_PLATFORMS="cpu,tenon")


def test_traces_from_before_the_backends_started_are_dropped():
    script = """
import jax, numpy as np
x = np.float32([2.0**100, 2.0**-100] * 2)
slope = jax.grad(jax.numpy.prod)
jitted = jax.jit(slope)
jax.eval_shape(jitted, x)
jax.devices()
for function in slope, jitted:
    np.testing.assert_array_equal(function(x), 1 / x)
"""
    run_script(script)
