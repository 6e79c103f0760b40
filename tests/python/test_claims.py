"""What core offers a plugin that claims attention and an op by name, against XLA:CPU."""

import ctypes
import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.lib import xla_client
from test_cuda import assert_agrees, run

PLUGIN = os.environ.get("CLAIMING_PLUGIN", "")
pytestmark = pytest.mark.skipif(not PLUGIN, reason="ctest names the plugin")


@pytest.fixture(scope="module")
def device():
    jax.devices()  # Loads the PJRT adapter.
    return xla_client.make_c_api_client("tenon", {"plugin": PLUGIN}).devices()[0]


@pytest.fixture
def claims(device):
    count = ctypes.c_int.in_dll(ctypes.CDLL(PLUGIN), "claims_run")
    count.value = 0
    return count


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def by_einsum(q, k, v, prepare=lambda scores: scores / 8, axis=-1):
    scores = prepare(jnp.einsum("bqhd,bkhd->bhqk", q, k))
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores, axis), v)


def with_weights(q, k, v):
    weights = jax.nn.softmax(q @ k.T)
    return weights @ v, weights


HEADS = [(2, 6, 3, 8), (2, 6, 3, 8), (2, 6, 3, 5)]
GROUPS = [(2, 6, 4, 8), (2, 7, 2, 8), (2, 7, 2, 8)]
MATRICES = [(5, 8), (7, 8), (7, 3)]
attention = jax.nn.dot_product_attention
CAUSAL = np.tri(6, dtype=bool)

CLAIMED = {
    "matrices": (lambda q, k, v: jax.nn.softmax(q @ k.T) @ v, MATRICES),
    "transposed": (lambda q, k, v: v.T @ jax.nn.softmax(k @ q.T * 0.3, 0), MATRICES),
    "heads": (by_einsum, HEADS),
    "one_query": (by_einsum, [(2, 1, 3, 8), *HEADS[1:]]),
    "selected": (
        partial(by_einsum, prepare=lambda s: jnp.where(CAUSAL, s / 8, -9)),
        HEADS,
    ),
    "added": (
        lambda q, k, v, b: by_einsum(q, k, v, lambda s: s + b),
        [*HEADS, (3, 1, 6)],
    ),
    "jax": (attention, 3 * HEADS[:1]),
    "jax_causal": (partial(attention, is_causal=True), 3 * HEADS[:1]),
    "jax_groups": (attention, GROUPS),
}
NOT_CLAIMED = {
    "few_keys": (by_einsum, [HEADS[0], (2, 3, 3, 8), (2, 3, 3, 5)]),
    "softmax_of_queries": (partial(by_einsum, axis=-2), HEADS),
    "capped": (partial(by_einsum, prepare=jnp.tanh), HEADS),
    "weights_are_used": (with_weights, MATRICES),
    "gradient": (jax.value_and_grad(lambda *x: by_einsum(*x).sum()), HEADS),
}


@pytest.mark.parametrize("name", CLAIMED | NOT_CLAIMED)
def test_attention(device, claims, name):
    function, shapes = (CLAIMED | NOT_CLAIMED)[name]
    assert_agrees(device, function, arrays(*shapes), 1e-5)
    assert claims.value == (name in CLAIMED)


def composite(name, version):
    @partial(lax.composite, name=name, version=version)
    def scale(x, factor):
        return x * factor

    return lambda x: scale(x + 1, factor=np.float32(3)) - 1


@pytest.mark.parametrize(
    ("name", "version", "count"),
    [("acme.scale", 1, 4), ("acme.scale", 2, 0), ("other.scale", 1, 0)],
)
def test_a_composite_is_claimed_or_decomposed(device, claims, name, version, count):
    def repeat(x):
        return lax.fori_loop(0, 4, lambda _, x: composite(name, version)(x), x)

    assert_agrees(device, repeat, arrays((3, 5)), 1e-6)
    assert claims.value == count


@pytest.mark.parametrize("layout", [(0, 1), (1, 0)])
def test_a_custom_call_gets_the_devices_memory(device, claims, layout):
    (x,) = arrays((3, 5))
    call = jax.ffi.ffi_call(
        "acme.scale", x, input_layouts=[layout], output_layouts=layout
    )
    (y,) = run(device, partial(call, factor=np.float32(2)), [x], (), None)
    np.testing.assert_array_equal(y, 2 * x)
    assert claims.value == 1


def test_a_claimed_call_with_a_side_effect_runs_although_it_is_unused(device, claims):
    (x,) = arrays((4,))
    call = jax.ffi.ffi_call("acme.scale", x, has_side_effect=True)
    run(device, lambda x: (call(x, factor=np.float32(2)), -x)[1], [x], (), None)
    assert claims.value == 1


def test_a_declined_custom_call_shows_the_plugins_reason(device):
    (x,) = arrays((4,))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"acme\.scale.*acme lacks it"):
        run(device, jax.ffi.ffi_call("acme.scale", x), [x], (), None)
