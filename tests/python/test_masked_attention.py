"""Attention whose kernels end at the last key that its mask shows."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

RNG = np.random.default_rng(0)
LOWEST = np.finfo(np.float32).min

HIDING = {
    "infinity": lambda scores, mask: jnp.where(mask, scores, -jnp.inf),
    "large": lambda scores, mask: jnp.where(~mask, -1e4, scores) * 0.5,
    "added": lambda scores, mask: scores + jnp.where(mask, 0, LOWEST),
}
MASKS = {
    "causal": lambda rows, keys, at: keys <= rows + at,
    "length": lambda rows, keys, at: keys < at + 1,
    "window": lambda rows, keys, at: (keys <= rows + at) & (rows + at - keys < 90),
    "even": lambda rows, keys, at: (keys % 2 == 0) & ~(keys > at),
}


def operands(queries, keys, heads, groups, dtype=np.float32):
    shapes = [(queries, heads, groups, 32), *[(keys, heads, 32)] * 2]
    return [RNG.standard_normal(shape).astype(dtype) for shape in shapes]


def attend(q, k, v, at, mask="causal", hiding="large", precision=None):
    product = partial(jnp.einsum, precision=precision)
    shown = MASKS[mask](jnp.arange(len(q))[:, None], jnp.arange(len(k)), at)
    scores = product("qhgd,khd->hgqk", q, k).astype(np.float32) / 4
    weights = jax.nn.softmax(HIDING[hiding](scores, shown))
    return product("hgqk,khd->qhgd", weights.astype(v.dtype), v)


def with_gradient(q, k, v, at, **options):
    result, pull_back = jax.vjp(partial(attend, at=at, **options), q, k, v)
    return result, *pull_back(jnp.sin(result))


def assert_skipping_changes_nothing(function, arrays, places, tolerance=2e-5):
    """The highest precision skips nothing."""
    skipping, whole = jax.jit(function), jax.jit(partial(function, precision="highest"))
    for at in places:
        # This leaves NaNs in the temporaries, where skipped scores would lie.
        skipping(*(x * np.nan for x in arrays), len(arrays[1]))
        results = (jax.tree.leaves(f(*arrays, at)) for f in (skipping, whole))
        for got, want in zip(*results, strict=True):
            got, want = np.asarray(got, np.float32), np.asarray(want, np.float32)
            scale = np.abs(np.nan_to_num(want)).max()
            np.testing.assert_allclose(got, want, atol=tolerance * max(scale, 1))


@pytest.mark.parametrize("function", [attend, with_gradient])
@pytest.mark.parametrize(
    "queries, keys, heads, groups",
    [
        (1, 1000, 4, 1),
        (1, 333, 3, 3),
        (1, 20000, 1, 2),
        (5, 512, 2, 1),
        (30, 700, 2, 2),
        (130, 450, 3, 2),
        (1100, 1203, 2, 1),
    ],
)
def test_any_count_of_keys(function, queries, keys, heads, groups):
    places = [0, 63, 64, keys // 2, keys - 2, keys]
    assert_skipping_changes_nothing(
        function, operands(queries, keys, heads, groups), places
    )


@pytest.mark.parametrize("hiding", HIDING)
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("queries", [2, 700])
def test_masks_of_any_form_and_rows_that_are_hidden_whole(queries, mask, hiding):
    function = partial(attend, mask=mask, hiding=hiding)
    assert_skipping_changes_nothing(
        function, operands(queries, 800, 2, 1), [-1, -300, 100, 640]
    )


def test_gradient_with_rows_that_are_hidden_whole():
    assert_skipping_changes_nothing(with_gradient, operands(1100, 1100, 2, 1), [-70])


@pytest.mark.parametrize("queries", [1, 70, 600])
def test_narrow_floats(queries):
    arrays = operands(queries, 650, 2, 2, jnp.bfloat16)
    assert_skipping_changes_nothing(with_gradient, arrays, [3, 300, 650], 2e-2)


def test_result_is_numpys():
    q, k, v = operands(3, 600, 2, 2)
    weights = np.exp(np.einsum("qhgd,khd->hgqk", q, k[:200].astype(np.float64)) / 4)
    weights /= weights.sum(-1, keepdims=True)
    got = jax.jit(partial(attend, mask="length", hiding="infinity"))(q, k, v, 199)
    want = np.einsum("hgqk,khd->qhgd", weights, v[:200])
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("queries", [1, 100])
def test_the_empty_part_of_a_cache_is_read_only_at_the_highest_precision(queries):
    q, k, v = operands(queries, 1024, 4, 1)
    want = jax.jit(attend)(q, k, v, 300)
    k[512:] = v[512:] = np.nan
    np.testing.assert_array_equal(jax.jit(attend)(q, k, v, 300), want)
    assert np.isnan(jax.jit(partial(attend, precision="highest"))(q, k, v, 300)).all()


def test_scores_and_weights_that_are_results_are_whole():
    def exposed(q, k, v, at, precision=None):
        scores = jnp.matmul(q, k.T, precision=precision)
        masked = jnp.where(jnp.arange(len(k)) < at, scores, -1e9)
        weights = jax.nn.softmax(masked)
        return scores, masked, weights, jnp.matmul(weights, v, precision=precision)

    arrays = [x.reshape(-1, 32) for x in operands(40, 500, 1, 1)]
    assert_skipping_changes_nothing(exposed, arrays, [0, 100, 500])


@pytest.mark.parametrize("first", HIDING)
def test_a_second_mask_that_is_added_keeps_the_firsts_fill(first):
    def padded(q, k, v, at, precision=None):
        scores = jnp.matmul(q, k.T, precision=precision)
        keys = jnp.arange(len(k))
        scores = HIDING[first](scores, keys <= jnp.arange(len(q))[:, None])
        scores = HIDING["added"](scores, (keys >= 5) & (keys < at))
        return scores, jnp.matmul(jax.nn.softmax(scores), v, precision=precision)

    arrays = [x.reshape(-1, 32) for x in operands(40, 500, 1, 1)]
    whole = jax.jit(partial(padded, precision="highest"))(*arrays, 100)
    for got, want in zip(jax.jit(padded)(*arrays, 100), whole, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
