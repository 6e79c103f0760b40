"""Sums and products that four devices share are rounded once, as on one device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import Mesh, NamedSharding
from numpy.testing import assert_array_equal

BF16 = jnp.bfloat16


def spread(*axes):
    return NamedSharding(Mesh(np.array(jax.devices()), ("d",)), P(*axes))


def convolve(x):
    kernel = jnp.ones((1, len(x), 1), x.dtype)
    return lax.conv(x[None], kernel, (1,), "VALID").ravel()


SUMS = {
    "reduce": lambda x: lax.reduce(x, np.zeros((), x.dtype), lax.add, (0,)),
    "dot": lambda x: jnp.ones(len(x), x.dtype) @ x,
    "convolution": convolve,
    "scatter": lambda x: jax.ops.segment_sum(x, jnp.zeros(len(x), int), 2)[0],
    "a reducer of one's own": lambda x: lax.reduce(
        x, np.zeros((), x.dtype), lambda a, b: a - -b, (0,)
    ),
}


@pytest.mark.parametrize("result", [(), ("d",)])
@pytest.mark.parametrize(("dtype", "large"), [(BF16, 1024), (np.float16, 60000)])
@pytest.mark.parametrize("name", SUMS)
def test_the_parts_of_a_sum_are_not_rounded(name, dtype, large, result):
    column = np.array([large, large, 1, -large, -large, 1] + [0] * 6, dtype)
    x = jax.device_put(np.tile(column[:, None], 8), spread("d"))
    got = jax.jit(SUMS[name], out_shardings=spread(*result))(x)
    assert_array_equal(np.float32(got), np.full(8, 2))


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.complex64])
def test_the_parts_of_a_product_do_not_overflow(dtype):
    def products(x):
        scattered = jnp.ones(2, dtype).at[jnp.zeros(len(x), int)].multiply(x)
        return lax.reduce(x, dtype(3), lax.mul, (0,)), x.prod(), scattered[0]

    x = jax.device_put(np.array([2.0**100, 2.0**-100], dtype).repeat(600), spread("d"))
    assert [complex(y) for y in jax.jit(products)(x)] == [3, 1, 1]


@pytest.mark.parametrize("size", [8, 40_004])
@pytest.mark.parametrize("dtype", [BF16, np.float16, jnp.float8_e4m3fn])
def test_collectives_of_narrow_floats(dtype, size):
    def sums(x):
        return lax.psum(x[1:], "i"), lax.psum_scatter(x, "i", tiled=True)

    unit = float(jnp.finfo(dtype).eps) * 64
    pattern = np.arange(size) % 3
    x = np.outer([256, unit, unit, -256], 2.0**-pattern).astype(dtype)
    everywhere, scattered = jax.pmap(sums, "i")(x)
    want = 2 * unit * 2.0**-pattern
    assert_array_equal(np.float32(everywhere), np.tile(want[1:], (4, 1)))
    assert_array_equal(np.float32(scattered).ravel(), want)


def temporary_bytes(compiled):
    return compiled.memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize(("size", "f32_copies"), [(512, 1.5), (511, 2.1)])
def test_a_large_sum_is_rounded_once_and_gathered_narrow(size, f32_copies):
    """A sum that the devices cannot share evenly is padded first."""
    column = np.array([1024, 1, -1024, 1, 1024, 1, -1024, 1])
    scales = 2.0 ** (np.arange(size) % 5)
    x = jax.device_put(np.outer(column, scales).astype(BF16), spread("d"))
    y = jax.device_put(np.tile(scales, (8, 1)).astype(BF16), spread("d"))
    product = jax.jit(lambda x, y: x.T @ y, out_shardings=spread())
    compiled = product.lower(x, y).compile()
    assert_array_equal(np.float32(compiled(x, y)), 4 * np.outer(scales, scales))
    assert temporary_bytes(compiled) < f32_copies * 4 * size * size


@pytest.mark.parametrize("dtype", [BF16, np.float32])
def test_few_updates_are_gathered_and_no_table_is_summed(dtype):
    def scatter(table, tokens, updates):
        return table.at[tokens].add(updates)

    table = jax.device_put(np.ones((4000, 32), dtype), spread())
    tokens = jax.device_put(np.tile([7, 7, 9], 4), spread("d"))
    column = np.array([1024, 1, 1, -1024, 1, 1] * 2, dtype)
    updates = jax.device_put(np.tile(column[:, None], 32), spread("d"))
    compiled = jax.jit(scatter).lower(table, tokens, updates).compile()
    want = np.ones(table.shape)
    want[[7, 9]] = 5
    assert_array_equal(np.float32(compiled(table, tokens, updates)), want)
    assert temporary_bytes(compiled) < table.nbytes / 10
