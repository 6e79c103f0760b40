"""Transposes in tiles, columns of short rows, updates of a window and mapped branches."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RNG = np.random.default_rng(0)


def numbers(shape, dtype=np.float32):
    values = RNG.integers(0, 100, shape)
    return (
        values + 1j * np.roll(values, 1) if dtype == np.complex64 else values
    ).astype(dtype)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.uint8, np.complex64, jnp.bfloat16, bool]
)
@pytest.mark.parametrize(
    "shape, order",
    [
        ((2, 3, 37, 130), (0, 2, 3, 1)),
        ((2, 9001), (1, 0)),
        ((7, 3001), (1, 0)),
        ((3001, 9), (1, 0)),
        ((11, 203, 2, 16), (3, 0, 1, 2)),
        ((61, 3, 50, 6), (1, 2, 3, 0)),
        ((5, 7, 3, 9, 21), (3, 4, 2, 0, 1)),
    ],
)
def test_transposes_alone_and_as_pieces(shape, order, dtype):
    x = numbers(shape, dtype)
    want = x.transpose(order)
    np.testing.assert_array_equal(jax.jit(lambda x: x.transpose(order))(x), want)
    joined = jax.jit(
        lambda x: jnp.concatenate([x.transpose(order), x[::-1].transpose(order)], -1)
    )
    np.testing.assert_array_equal(
        joined(x), np.concatenate([want, x[::-1].transpose(order)], -1)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float16])
@pytest.mark.parametrize("width", [5, 8, 11, 15, 27])
def test_columns_of_short_rows(width, dtype):
    x = numbers((3003, width), dtype)
    got = jax.jit(
        lambda x: (x.argmax(1), x.min(1), x[:, -1] - x[:, 2], x.ravel()[3::width])
    )(x)
    for each, want in zip(
        got, (x.argmax(1), x.min(1), x[:, -1] - x[:, 2], x[:, 3]), strict=True
    ):
        np.testing.assert_array_equal(each, want)


@pytest.mark.parametrize("window", [np.s_[1:-1, 2:-3], np.s_[:, 1:], np.s_[5:]])
def test_a_stencil_reads_the_array_as_it_was(window):
    x = numbers((150, 201))
    got = jax.jit(
        lambda x: lax.fori_loop(
            0, 3, lambda _, u: u.at[window].set(u[::-1][window] + 1), x
        )
    )(x)
    for _ in range(3):
        x[window] = x[::-1][window] + 1
    np.testing.assert_array_equal(got, x)


@pytest.mark.parametrize("window", [np.s_[:], np.s_[1:], np.s_[2:-1, :-3], np.s_[4:6]])
def test_one_window_combined_into_a_constant(window):
    filled = np.full((20, 9), 7, np.float32)
    updates = numbers(filled[window].shape)
    added, least = jax.jit(
        lambda u: (
            jnp.full((20, 9), 7.0).at[window].add(u),
            jnp.full((20, 9), 7.0).at[window].min(u),
        )
    )(updates)
    for got, combine in ((added, np.add), (least, np.minimum)):
        want = filled.copy()
        want[window] = combine(7, updates)
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_mapped_branches_give_each_row_its_own(dtype):
    branches = [
        jnp.sin,
        lambda y: jnp.where(y > 50, jnp.log(y + 1), jnp.cos(y)),
        lambda y: jnp.tanh(y / 9) + y,
    ]
    x, chosen = numbers((300, 50), dtype), RNG.integers(0, 3, 300)
    got = jax.jit(jax.vmap(lambda i, y: lax.switch(i, branches, y)))(chosen, x)
    np.testing.assert_array_equal(
        got, np.choose(chosen[:, None], [f(jnp.asarray(x)) for f in branches])
    )
