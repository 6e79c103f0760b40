"""Loops over batches, which run in tiles and in lanes, and updates that stay in place.

The programs work on small whole numbers, so any order of a sum gives XLA's bits.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from xla_oracle import xla_device

F32 = np.float32


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(F32)


def counts(size, most):
    return np.random.default_rng(size).integers(0, most, size).astype(np.int32)


def assert_as_on_xla(function, *args):
    got = jax.jit(function)(*args)
    want = jax.jit(function)(*jax.device_put(args, xla_device()))
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def wrap(x):
    return x - 9 * jnp.floor((x + 4.5) / 9)


# Each takes and returns one member's 4 x 3 matrix, with the trip's number and a shared 3 x 3 matrix.
STEPS = {
    "shared_product": lambda x, i, w: x @ w,
    "own_product": lambda x, i, w: x @ x[:3].T,
    "outer_product": lambda x, i, w: jnp.outer(x[:, 0], x[1]),
    "cross": lambda x, i, w: jnp.cross(x, x[::-1]),
    "row_sums": lambda x, i, w: x + x.sum(1, keepdims=True) - x.max(0),
    "argmax": lambda x, i, w: x + jnp.argmax(x, 0),
    "running_sum": lambda x, i, w: jnp.cumsum(x, 0) - lax.cummax(x, 1),
    "reshape": lambda x, i, w: x.T.reshape(2, 6)[::-1].reshape(4, 3),
    "pad": lambda x, i, w: lax.pad(x, 1.0, [(1, -4, 1), (-1, 1, 0)]),
    "concatenate": lambda x, i, w: jnp.concatenate([w[:2], x[2:] + x[:2]]),
    "shared_index": lambda x, i, w: x.at[i % 4].add(x[(i + 1) % 4]),
    "shared_window": lambda x, i, w: lax.dynamic_update_slice(
        x, lax.dynamic_slice(x, (i % 3, 0), (2, 2)), (1, i % 2)
    ),
    "own_index": lambda x, i, w: x.at[x[0, 0].astype(int)].set(
        x[x[1, 1].astype(int) % 4] + 1
    ),
    "own_indices": lambda x, i, w: x.at[x[0].astype(int) % 4, x[1].astype(int) % 3].add(
        x[2]
    ),
    "table": lambda x, i, w: w[x[:, 0].astype(int) % 3] + x,
    "sort": lambda x, i, w: jnp.sort(x, 0) + jnp.arange(3),
    "bits": lambda x, i, w: x + (lax.bitcast_convert_type(x + 8, jnp.int32) >> 22 & 3),
    "own_branch": lambda x, i, w: lax.cond(
        x[0, 0] > 0, lambda: x + 1, lambda: x.at[1].set(2.0)
    ),
    "shared_branch": lambda x, i, w: lax.cond(
        i % 2 == 0, lambda: x[::-1], lambda: 2 * x
    ),
    "own_loop": lambda x, i, w: lax.while_loop(
        lambda y: y[0, 1] < 3, lambda y: y + 2, x
    ),
    "barrier": lambda x, i, w: lax.optimization_barrier((x, w))[0] + 1,
}


@pytest.mark.parametrize("seed", range(14))
def test_vmapped_loop_of_small_ops(seed):
    rng = np.random.default_rng(seed)
    names = [*STEPS][seed % 7 :: 7] + list(rng.choice([*STEPS], 3))
    batch = int(rng.choice([8, 37, 64, 250]))
    axis = int(rng.integers(3))

    def step(x, i, w):
        for name in names:
            x = wrap(STEPS[name](x, i, w))
        return x

    def counted(x, w, limit):
        return lax.scan(lambda x, i: (step(x, i, w), x[0]), x, jnp.arange(40))

    def masked(x, w, limit):
        return lax.while_loop(
            lambda s: s[0] < limit,
            lambda s: (s[0] + 1, step(s[1], s[0], w)),
            (0 * limit, x),
        )

    x = np.moveaxis(numbers(batch, 4, 3, seed=seed), 0, axis)
    function = jax.vmap(masked if seed >= 7 else counted, (axis, None, 0))
    assert_as_on_xla(function, x, numbers(3, 3), counts(batch, 40))


@pytest.mark.parametrize(
    ("steps", "batch", "width"),
    [(300, 64, 16), (300, 37, 16), (40, 6, 2048), (40, 7, 2048)],
)
def test_scan_over_a_batch_with_stacked_inputs_and_outputs(steps, batch, width):
    def run(xs):
        def step(state, x):
            h, total = state
            h = wrap(wrap(jnp.roll(h, 1, 1) * x + total) * h + jnp.sort(x, 1))
            return (h, wrap(total + 1)), (h, h[:, :2])

        return lax.scan(step, (xs[0], F32(0)), xs, reverse=batch % 2 == 1)

    assert_as_on_xla(run, numbers(steps, batch, width))


def test_members_that_meet_are_not_parted():
    def run(x):
        def step(i, x):
            return wrap(x + jnp.roll(x, 1, 0) + x.sum(0) + jnp.arange(len(x))[:, None])

        unmasked = lax.while_loop(lambda y: (y[:, 0] < 90).any(), lambda y: y + 1, x)
        return lax.fori_loop(0, 200, step, x), unmasked

    assert_as_on_xla(run, numbers(256, 64))


@pytest.mark.parametrize("rows", [2, 7, 40, 1009])
def test_map_whose_trips_threads_share(rows):
    def member(x):
        y = lax.fori_loop(0, 20_000 // rows, lambda i, y: wrap(y * y[i % 8] + x), x)
        return y, y.sum()

    assert_as_on_xla(functools.partial(lax.map, member), numbers(rows, 8))


def update_and_read(a, i):
    a = a.at[i].set(3.0)
    return a.at[i + 1].add(a[i - 2] + a[i])


UPDATES = {
    "set": lambda a, i: a.at[i].set(7.0),
    "add_twice": lambda a, i: a.at[jnp.stack([i, i, 9 * i])].add(1.0),
    "multiply": lambda a, i: a.at[i].multiply(-1.0),
    "window": lambda a, i: lax.dynamic_update_slice(a, a[:2, :3] + 1, (i, i)),
    "flat": lambda a, i: a.ravel().at[5 * i].set(a[i, 1] + 1).reshape(a.shape),
    "read_between": update_and_read,
}


@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.parametrize("batch", [None, 1, 24])
def test_choice_between_updates_of_an_array(name, batch):
    def run(a, limit):
        def step(state):
            i, a, seen = state
            updated = UPDATES[name](a, i)
            a = jnp.where(i % 3 == 0, updated, a.at[i, 0].set(1.0))
            a = lax.cond((i + limit) % 2 == 0, UPDATES[name], lambda a, i: a, a, i)
            return i + 1, a, seen + updated[i, 0] if name == "flat" else seen

        return lax.while_loop(lambda s: s[0] < limit, step, (0 * limit, a, F32(0)))

    if batch is None:
        assert_as_on_xla(run, numbers(100, 8), np.int32(20))
    else:
        assert_as_on_xla(jax.vmap(run), numbers(batch, 100, 8), 1 + counts(batch, 20))


READS = {
    "one": lambda x, i: x[i],
    "same_place_twice": lambda x, i: x[i] * x[i // 2] + x[3],
    "overlapping_windows": lambda x, i: (
        lax.dynamic_slice_in_dim(x, i, 3) * lax.dynamic_slice_in_dim(x, i + 1, 3)
    ),
    "repeated_indices": lambda x, i: x[jnp.stack([i, i, 2 * i])],
    "where": lambda x, i: jnp.where(i % 2 == 0, x[i], x[i + 1]),
    "flat": lambda x, i: x.ravel()[3 * i],
    "scaled": lambda x, i: (x / 2)[i] - (-3 * x).astype(jnp.float16)[i + 1],
    "complex": lambda x, i: x.astype(jnp.complex64)[i].real,
}


@pytest.mark.parametrize("name", READS)
@pytest.mark.parametrize("is_mapped", [False, True])
def test_gradient_of_indexing_in_a_loop(name, is_mapped):
    def loss(x, first):
        return lax.fori_loop(
            0, 30, lambda i, s: s + (READS[name](x, first + i) ** 2).sum(), 0.0
        )

    if is_mapped:
        assert_as_on_xla(jax.vmap(jax.grad(loss)), numbers(5, 400, 4), counts(5, 50))
    else:
        assert_as_on_xla(jax.grad(loss), numbers(400, 4), np.int32(2))


def test_gradient_of_a_loop_that_writes_what_it_read():
    def loss(x):
        return lax.fori_loop(
            0, 30, lambda i, x: x.at[i + 1].set(x[i] - x[i + 2]), x
        ).sum()

    assert_as_on_xla(jax.grad(loss), numbers(1000))


def test_adding_mostly_zeros_still_turns_negative_zeros_positive():
    def run(total):
        return lax.fori_loop(
            0, 3, lambda i, t: t + jnp.zeros_like(t).at[i].set(1.0), total
        )

    assert not np.signbit(jax.jit(run)(np.full(1000, -0.0, F32))).any()
