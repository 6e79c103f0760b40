"""Chains of products, such as attention, that run in tiles."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def with_gradient(function):
    def both(*arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, pull_back(jnp.sin(result))

    return both


def storing_scores(scores):
    """An op that a chain cannot hold, and that changes nothing."""
    return jax.lax.optimization_barrier(scores)


def temporary_bytes(function, *arguments):
    return (
        jax.jit(function)
        .lower(*arguments)
        .compile()
        .memory_analysis()
        .temp_size_in_bytes
    )


def attend(q, k, v, bias=0.0, causal=False, between=lambda scores: scores):
    grouped = q.reshape(*q.shape[:2], k.shape[2], -1, q.shape[3])
    scores = (
        between(jnp.einsum("bqhgd,bkhd->bhgqk", grouped, k)).astype(np.float32) / 4
        + bias
    )
    if causal:
        scores = jnp.where(jnp.tri(*scores.shape[-2:], dtype=bool), scores, -jnp.inf)
    weights = jax.nn.softmax(scores).astype(v.dtype)
    return jnp.einsum("bhgqk,bkhd->bqhgd", weights, v).reshape(q.shape)


def assert_tiles_agree(function, arguments, tolerance):
    tiled, whole = function, partial(function, between=storing_scores)
    for transform in (lambda f: f, with_gradient):
        assert temporary_bytes(transform(tiled), *arguments) < temporary_bytes(
            transform(whole), *arguments
        )
        results = (
            jax.tree.leaves(jax.jit(transform(f))(*arguments)) for f in (tiled, whole)
        )
        for got, want in zip(*results, strict=True):
            got, want = np.asarray(got, np.float32), np.asarray(want, np.float32)
            np.testing.assert_allclose(got, want, atol=tolerance * np.abs(want).max())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "batch, queries, keys, heads, groups",
    [
        (1, 1531, 1400, 1, 1),
        (1, 907, 800, 3, 1),
        (2, 512, 512, 2, 3),
        (3, 300, 310, 13, 1),
    ],
)
def test_attention(batch, queries, keys, heads, groups, causal):
    q, k, v = (
        normal(batch, queries, heads * groups, 16),
        *normal(2, batch, keys, heads, 16),
    )
    assert_tiles_agree(partial(attend, causal=causal), (q, k, v), 1e-5)


def test_attention_in_bf16_rounds_each_sum_once():
    arguments = normal(3, 1, 1031, 2, 32).astype(jnp.bfloat16)
    assert_tiles_agree(attend, tuple(arguments), 1e-2)


def test_a_bias_for_each_key_gets_its_gradient():
    assert_tiles_agree(attend, (*normal(3, 1, 1109, 2, 16), normal(1109)), 1e-5)


def test_two_layers_whose_keys_are_the_queries():
    def layers(x, between=lambda scores: scores):
        for _ in range(2):
            x = x + jax.nn.softmax(between(x @ x.T) / 16) @ x
        return x

    assert_tiles_agree(layers, (normal(1500, 8),), 1e-5)


def test_a_chain_without_a_softmax():
    def perceptron(x, up, down, between=lambda scores: scores):
        return jnp.tanh(between(x @ up)) @ down

    assert_tiles_agree(
        perceptron, (normal(20_011, 8), normal(8, 128), normal(128, 8)), 1e-5
    )


def test_scores_that_are_a_result_are_still_right():
    q, k = RNG.integers(-3, 4, (2, 700, 8)).astype(np.float32)
    scores, mixed = jax.jit(lambda q, k: (q @ k.T, (q @ k.T) @ k))(q, k)
    np.testing.assert_array_equal(scores, q @ k.T)
    np.testing.assert_array_equal(mixed, q @ k.T @ k)


@pytest.mark.parametrize(
    "sink",
    [
        lambda t, v: t @ v,
        lambda t, v: v + t.max(1)[:, None],
        lambda t, v: v + t.argmax(1)[:, None],
    ],
)
def test_scores_that_only_a_later_chain_joins(sink):
    def joined(q, k, a, b, v):
        s, t = q @ k.T, a @ b.T
        first, second = s @ v, sink(t, v)
        return first, second, (s * t) @ (first > second).astype(v.dtype)

    arguments = RNG.integers(-1, 2, (5, 2048, 16)).astype(np.float32)
    for got, want in zip(jax.jit(joined)(*arguments), joined(*arguments), strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("heads", [1, 4])
@pytest.mark.parametrize("transform", [lambda f: f, with_gradient])
def test_long_attention_needs_under_an_eighth_of_its_scores(heads, transform):
    x = jax.ShapeDtypeStruct((1, 8192, heads, 64), np.float32)
    attention = transform(partial(jax.nn.dot_product_attention, is_causal=True))
    assert temporary_bytes(attention, x, x, x) < heads * 8192**2 * 4 / 8
