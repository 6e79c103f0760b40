"""Arrays: transfers, views, donation, devices and element types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_allclose, assert_array_equal
from xla_oracle import xla_device

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
increment = jax.jit(lambda x: x + 1)
increment_in_place = jax.jit(lambda x: x + 1, donate_argnums=0)


def aligned_ones(count):
    raw = np.ones(count + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][:count]


def test_tenon_is_the_default_backend():
    assert [repr(each) for each in jax.devices()] == [
        f"TenonDevice(id={i})" for i in range(4)
    ]
    assert increment(X).device == jax.devices()[0]


@pytest.mark.parametrize(
    "x", [X, X.T, X[::-1, :, ::-2], np.broadcast_to(X[0], (5, 3, 4)), X[:0], X[1, 2, 3]]
)
def test_transfers_any_view(x):
    assert_array_equal(jax.device_put(x), x, strict=True)
    assert_array_equal(increment(x), x + 1, strict=True)


@pytest.mark.parametrize(
    "name",
    [
        "bool",
        "int4",
        "uint4",
        "int8",
        "uint16",
        "int32",
        "int64",
        "uint64",
        "float4_e2m1fn",
        "float6_e2m3fn",
        "float6_e3m2fn",
        "float8_e4m3fn",
        "float8_e5m2",
        "bfloat16",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ],
)
def test_element_types(name):
    if name.startswith("float6") and jax.__version_info__ < (0, 11):
        pytest.skip("this jaxlib passes no 6-bit floats to a plugin")
    x = np.array([0, 1, -2, 3]).astype(name)
    with jax.enable_x64():
        assert_array_equal(jax.jit(jnp.flip)(x), x[::-1], strict=True)


def test_x64_keeps_every_digit():
    with jax.enable_x64():
        assert increment(np.int64(2**62)).item() == 2**62 + 1
        assert increment(2.0**-52).item() == 1 + 2.0**-52


def test_random_keys_match_xla():
    def draw(key):
        first, second = jax.random.split(key)
        return jax.random.bits(first, (7,)), jax.random.normal(second, (7,))

    key = jax.random.key(42)
    bits, normals = jax.jit(draw)(key)
    expected = jax.jit(draw)(jax.device_put(key, xla_device()))
    assert_array_equal(bits, expected[0])
    assert_allclose(normals, expected[1], rtol=1e-5)


def test_numpy_views_a_result_without_a_copy():
    y = increment(X)
    view = np.asarray(y)
    assert view.ctypes.data == y.unsafe_buffer_pointer()
    assert np.asarray(memoryview(y)).ctypes.data == view.ctypes.data
    y.delete()
    increment(-X).block_until_ready()
    assert_array_equal(view, X + 1)


def test_an_aligned_host_array_is_shared_and_never_written():
    host = aligned_ones(1000)
    x = jax.device_put(host)
    assert x.unsafe_buffer_pointer() == host.ctypes.data
    assert_array_equal(increment_in_place(x), 2)
    assert_array_equal(host, 1)
    assert jnp.array(host).unsafe_buffer_pointer() != host.ctypes.data


def test_donation_reuses_the_memory():
    x = increment(X)
    address = x.unsafe_buffer_pointer()
    y = increment_in_place(x)
    assert x.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    assert_array_equal(y, X + 2)


def test_donation_leaves_a_view_intact():
    x = increment(X)
    view = np.asarray(x)
    assert_array_equal(increment_in_place(x), X + 2)
    assert_array_equal(view, X + 1)


def test_a_donated_array_cannot_be_passed_twice():
    x = increment(X)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="also passed"):
        jax.jit(jnp.add, donate_argnums=0)(x, x)
    assert_array_equal(x, X + 1)


def test_moves_between_devices_and_backends():
    x = increment(X)
    for steps, device in enumerate([jax.devices()[1], xla_device(), jax.devices()[0]]):
        x = increment(jax.device_put(x, device))
        assert x.device == device
        assert_array_equal(x, X + 2 + steps)


def test_a_chosen_layout():
    transposed = Format(Layout((2, 0, 1)), jax.device_put(X).sharding)
    y = jax.jit(lambda x: x + 1, out_shardings=transposed)(X)
    assert y.format.layout.major_to_minor == (2, 0, 1)
    assert_array_equal(y, X + 1)
    assert_array_equal(increment(y), X + 2)


def test_a_mesh_of_one_device():
    with jax.set_mesh(jax.make_mesh((1,), ("i",), devices=jax.devices()[:1])):
        total = jax.shard_map(
            lambda x: jax.lax.psum(x, "i"), in_specs=jax.P("i"), out_specs=jax.P()
        )
        assert_array_equal(total(jax.device_put(X, jax.P("i"))), X)


def test_memory_stats_follow_an_array():
    device = jax.devices()[1]
    before = device.memory_stats()["bytes_in_use"]
    x = jax.device_put(np.ones((500, 500), np.float32).T, device)
    stats = device.memory_stats()
    assert 0 <= stats["bytes_in_use"] - before - x.nbytes < 4096
    assert stats["bytes_in_use"] <= stats["peak_bytes_in_use"] < stats["bytes_limit"]
    x.delete()
    assert device.memory_stats()["bytes_in_use"] == before
