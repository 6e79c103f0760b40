"""The ways in which a JAX program takes part in its own partitioning, or looks at it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

A = np.arange(32, dtype=np.float32).reshape(4, 8)


def sharding(*axes):
    # The devices are out of order, so that positions and numbers differ.
    devices = np.array(jax.devices())[[[2, 0], [3, 1]]]
    return NamedSharding(Mesh(devices, ("x", "y")), P(*axes))


def partitioned(function, partition, rule):
    custom = custom_partitioning(function)
    custom.def_partition(partition, sharding_rule=rule)
    return custom


def test_the_users_partition_is_asked_and_obeyed():
    asked = []

    def partition(mesh, operands, results):
        asked.append([each.sharding.spec for each in (*operands, results[0])])

        def on_tiles(a, b):
            return jax.lax.psum(a @ b, "y"), a * 0 + jax.lax.axis_index("y")

        wanted = sharding("x", "y"), sharding("y", None)
        return mesh, on_tiles, (sharding("x", None), sharding("x", "y")), wanted

    product = partitioned(lambda a, b: (a @ b, a), partition, "i j, j k -> i k, i j")
    a, b = jax.device_put((A, A.T), (sharding("x", None), sharding()))
    result, places = jax.jit(lambda a, b: product(a + 1, b))(a, b)
    assert asked == [[P("x", None), P(None, None), P("x", None)]]
    assert_array_equal(result, (A + 1) @ A.T)
    assert_array_equal(places, [[0] * 4 + [1] * 4] * 4)


def test_shardings_pass_through_a_rule_with_compound_factors():
    def partition(mesh, operands, result):
        return mesh, jnp.ravel, result.sharding, (operands[0].sharding,)

    flatten = partitioned(lambda x: x.ravel(), partition, "i j -> (i j)")
    result = jax.jit(flatten)(jax.device_put(A, sharding("y")))
    assert result.sharding.spec == P("y")
    assert_array_equal(result, A.ravel())


def test_a_failure_of_the_partition_is_raised():
    def partition(mesh, operands, result):
        raise ValueError("no such split")

    failing = partitioned(lambda x: x, partition, "i j -> i j")
    with pytest.raises(jax.errors.JaxRuntimeError, match="no such split"):
        jax.jit(failing)(jax.device_put(A, sharding("x")))


def test_inspecting_a_sharding():
    seen = []

    def turn(x):
        jax.debug.inspect_array_sharding(x.T, callback=seen.append)
        return x + 1

    x = jax.device_put(A, sharding("x", "y"))
    compiled = jax.jit(turn).lower(x).compile()
    assert_array_equal(compiled(x), A + 1)
    assert "stablehlo.add" in compiled.as_text()
    assert [each.spec for each in seen] == [P("y", "x")]


def test_an_axis_that_the_mesh_does_not_divide_is_offered_whole():
    seen = []

    def shorten(x):
        jax.debug.inspect_array_sharding(x[:6], callback=seen.append)
        return x[:6].sum()

    rows = NamedSharding(Mesh(jax.devices(), "x"), P("x"))
    assert jax.jit(shorten)(jax.device_put(A.T, rows)) == A.T[:6].sum()
    assert [each.is_fully_replicated for each in seen] == [True]


def test_a_partitioned_callback_gets_each_tile():
    tiles = []
    record = jax.jit(lambda x: jax.debug.callback(tiles.append, x, partitioned=True))
    record(jax.device_put(A, sharding(("x", "y"))))
    jax.effects_barrier()
    assert sorted(tile.tolist() for tile in tiles) == A[:, None].tolist()


def test_the_compiled_text_shows_the_collectives():
    def text_of(function):
        x = jax.device_put(A, sharding("x"))
        return jax.jit(function).lower(x).compile().as_text()

    assert "all-reduce" in text_of(jnp.sum)
    assert "all-reduce" not in text_of(jnp.tanh)
    assert "tensor<2x8xf32>" in text_of(jnp.tanh)


def test_a_stack_of_matrices_is_factorised_where_it_lies():
    stack = np.random.default_rng(0).normal(size=(4, 3, 3)).astype("f4") + 4 * np.eye(3)
    x = jax.device_put(stack.astype("f4"), sharding(("x", "y")))
    invert = jax.jit(jnp.linalg.inv).lower(x).compile()
    assert "all-gather" not in invert.as_text()
    assert_allclose(invert(x), np.linalg.inv(stack), rtol=1e-4, atol=1e-6)
