"""pmap, shard_map and sharded jit, on four devices."""

import math
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding
from numpy.testing import assert_allclose, assert_array_equal

X = np.arange(32, dtype=np.float32).reshape(4, 8)


def grid(order=(0, 1, 2, 3)):
    devices = np.array(jax.devices())[list(order)]
    return Mesh(devices.reshape(2, 2), ("data", "model"))


def on_each(function, x):
    return jax.pmap(function, axis_name="i")(x)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "float16", "bfloat16", "float32", "complex64"]
)
def test_pmap_reduces(dtype):
    x = X.astype(jnp.dtype(dtype))
    total = X.sum(0).astype(x.dtype)
    assert_array_equal(on_each(lambda x: lax.psum(x, "i"), x), np.tile(total, (4, 1)))


def test_a_maximum_keeps_nan_and_the_sign_of_zero():
    x = np.float32([[0.0, 1], [-0.0, np.nan], [-0.0, 3], [-0.0, 2]])
    for row in np.asarray(on_each(lambda x: lax.pmax(x, "i"), x)):
        assert not np.signbit(row[0])
        assert np.isnan(row[1])


def test_pmap_moves():
    ring = [(i, (i + 1) % 4) for i in range(4)]
    shifted = on_each(lambda x: lax.ppermute(x, "i", ring) + lax.axis_index("i"), X)
    assert_array_equal(shifted, np.roll(X, 1, 0) + np.arange(4)[:, None])
    assert_array_equal(on_each(lambda x: lax.all_gather(x, "i"), X)[2], X)
    swapped = on_each(lambda x: lax.all_to_all(x, "i", 0, 0), X[:, :4])
    assert_array_equal(swapped, X[:, :4].T)


def test_shard_map_reduces_along_one_axis_in_a_loop():
    def body(x):
        return lax.fori_loop(0, 3, lambda _, x: x + lax.psum(x, "data"), x)

    spec = P("data", "model")
    y = jax.jit(jax.shard_map(body, mesh=grid(), in_specs=spec, out_specs=spec))(X)
    assert_array_equal(y, X + 13 * np.tile(X[:2] + X[2:], (2, 1)))


def test_one_row_of_the_mesh_may_permute_alone():
    def body(x):
        swap = partial(lax.ppermute, axis_name="model", perm=[(0, 1), (1, 0)])
        return lax.cond(lax.axis_index("data") == 0, swap, jnp.negative, x)

    spec = P("data", "model")
    y = jax.jit(jax.shard_map(body, mesh=grid(), in_specs=spec, out_specs=spec))(X)
    assert_array_equal(y, np.vstack([np.roll(X[:2], 4, 1), -X[2:]]))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 0, 2, 1)])
@pytest.mark.parametrize(
    "spec", [P(), P("model"), P(None, "data"), P(("model", "data")), P("model", "data")]
)
def test_results_report_the_sharding_that_they_get(order, spec):
    sharding = NamedSharding(grid(order), spec)
    y = jax.jit(lambda x: x * 2, donate_argnums=0)(jax.device_put(X, sharding))
    assert y.sharding.is_equivalent_to(sharding, 2)
    for shard in y.addressable_shards:
        assert_array_equal(shard.data, 2 * X[shard.index])


def test_an_explicit_mesh():
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        y = jax.jit(lambda x: x.sum(0))(jax.device_put(X, P("a", "b")))
    assert y.sharding.spec == P("b")
    assert_array_equal(y, X.sum(0))


def test_a_product_may_stay_unreduced():
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        x, y = jax.device_put((X, X.T), (P(None, "a"), P("a")))
        terms = jnp.dot(x, y, out_sharding=P(unreduced={"a"}))
        first = terms.addressable_shards[0].data
        total = jax.jit(lambda x: jax.sharding.reshard(x, P()))(terms)
    assert_array_equal(first, X[:, :4] @ X.T[:4])
    assert_array_equal(total, X @ X.T)


def test_an_error_on_one_device_reaches_all():
    def refuse_one(x):
        if x[0] == X[2, 0]:
            raise ValueError("not this row")
        return x

    def total(x):
        return lax.psum(jax.pure_callback(refuse_one, x, x), "i")

    with pytest.raises(jax.errors.JaxRuntimeError, match="not this row"):
        np.asarray(on_each(total, X))
    # The token of a new function replaces the failed one that JAX waits for.
    assert_array_equal(on_each(lambda x: total(x + 1), X)[0], X.sum(0) + 4)


BATCH, LENGTH, WIDTH, HEADS, HIDDEN = 4, 24, 64, 4, 160
LAYOUT = {
    "query": ((WIDTH, HEADS, WIDTH // HEADS), P(None, "model")),
    "key": ((WIDTH, HEADS, WIDTH // HEADS), P(None, "model")),
    "value": ((WIDTH, HEADS, WIDTH // HEADS), P(None, "model")),
    "out": ((HEADS, WIDTH // HEADS, WIDTH), P("model")),
    "up": ((WIDTH, HIDDEN), P(None, "model")),
    "down": ((HIDDEN, WIDTH), P("model")),
}


def transformer_loss(w, x):
    h = jax.nn.standardize(x)
    q, k, v = (jnp.einsum("btd,dhk->bthk", h, w[n]) for n in ("query", "key", "value"))
    scores = jnp.einsum("bthk,bshk->bhts", q, k)
    attention = jax.nn.softmax(jnp.where(np.tri(LENGTH, dtype=bool), scores, -1e9))
    heads = jnp.einsum("bhts,bshk->bthk", attention, v)
    y = x + jnp.einsum("bthk,hkd->btd", heads, w["out"])
    y = y + jax.nn.gelu(jax.nn.standardize(y) @ w["up"]) @ w["down"]
    return jnp.mean((y[:, :-1] - x[:, 1:]) ** 2)


def training_step(w, x):
    loss, gradients = jax.value_and_grad(transformer_loss)(w, x)
    return loss, jax.tree.map(lambda w, g: w - g, w, gradients)


def dot_sizes(dump):
    """The number of multiplications of each dot, before the passes."""
    sizes = []
    for line in min(dump.glob("*.mlir")).read_text().splitlines():
        if "dot_general" in line:
            shapes = re.findall(r"tensor<([\dx]+)xf32>", line)
            lhs, _, result = ([*map(int, shape.split("x"))] for shape in shapes)
            axes = re.search(r"lhs_contracting_dimensions = array<i64: (.*?)>", line)
            depth = [lhs[int(axis)] for axis in axes[1].split(",")]
            sizes.append(math.prod(result + depth))
    return sorted(sizes)


def test_a_parallel_transformer_step_matches_one_device(tmp_path):
    def run(name, *arguments):
        options = {"tenon_dump": str(tmp_path / name)}
        return jax.jit(training_step, compiler_options=options)(*arguments)

    rng = np.random.default_rng(0)
    w = {n: rng.normal(0, 0.1, s).astype(np.float32) for n, (s, _) in LAYOUT.items()}
    x = rng.normal(size=(BATCH, LENGTH, WIDTH)).astype(np.float32)
    shardings = {n: NamedSharding(grid(), spec) for n, (_, spec) in LAYOUT.items()}
    by_batch = NamedSharding(grid(), P("data"))

    expected_loss, expected = run("one", w, x)
    loss, updated = run("four", *jax.device_put((w, x), (shardings, by_batch)))
    assert_allclose(loss, expected_loss, rtol=1e-5)
    for name, weights in updated.items():
        assert weights.sharding.is_equivalent_to(shardings[name], weights.ndim)
        assert_allclose(weights, expected[name], atol=1e-6)
    whole = dot_sizes(tmp_path / "one")
    assert len(whole) == 21
    assert [4 * size for size in dot_sizes(tmp_path / "four")] == whole


def test_an_ordered_callback_passes_its_token_through_shard_map():
    seen = []

    def report(x):
        io_callback(lambda row: seen.append(row[0, 0].item()), None, x, ordered=True)
        return x

    mesh = Mesh(np.array(jax.devices()), ("i",))
    jax.jit(jax.shard_map(report, mesh=mesh, in_specs=P("i"), out_specs=P("i")))(X)
    jax.effects_barrier()
    assert sorted(seen) == list(X[:, 0])
