"""Cliffs in cost that users of tensor compilers have met in the field.

Each case compares two measurements made on the same machine:

    JAX_PLATFORMS=tenon pytest benchmarks/field_costs.py
"""

import os
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

os.environ["TENON_CACHE"] = "off"

F32 = np.float32
I32 = np.int32


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(F32)


def best_time(fn, *args, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(fn(*args))
        times.append(time.perf_counter() - start)
    return min(times)


def timed_compile(fn, *args):
    lowered = jax.jit(fn).lower(*args)
    start = time.perf_counter()
    compiled = lowered.compile()
    return compiled, time.perf_counter() - start


def test_compile_time_ignores_the_size_of_a_constant():
    """Compile-time blow-up: constant folding interprets a large array."""

    def cost(n):
        steps = (np.arange(n) % 3).astype(F32)
        fn, seconds = timed_compile(lambda s: s * jnp.cumsum(steps), F32(2))
        assert_array_equal(fn(F32(2)), 2 * np.cumsum(steps))
        return seconds

    small, large = cost(25_000), cost(250_000)
    assert large < 3 * small + 0.5, f"{small:.2f} s, then {large:.2f} s at 10x"


def test_unrolled_stencil_runs_in_linear_time():
    """Fusion blow-up: shifted producers are recomputed for every consumer."""
    field = normal(16_384)

    def cost(steps):
        def diffuse(u, xp=jnp):
            for _ in range(steps):
                u = 0.5 * u + 0.25 * (xp.roll(u, 1) + xp.roll(u, -1))
            return u

        fn, u = jax.jit(diffuse), jnp.asarray(field)
        assert_allclose(fn(u), diffuse(field.astype(float), np), atol=1e-5)
        return best_time(fn, u)

    small, large = cost(3), cost(30)
    assert large < 40 * small + 0.002, f"{small:.5f} s, then {large:.5f} s at 10x"


def test_tiny_while_loop_beats_the_python_interpreter():
    """Loop overhead: dispatch costs more than the work of an iteration."""
    n = 200_000
    links = np.arange(1, n + 1, dtype=I32)

    def walk(links, loop):
        return loop(lambda s: s[0] < n, lambda s: (links[s[0]], s[1] + 1), (0, 0))[1]

    def interpreted(cond, body, state):
        while cond(state):
            state = body(state)
        return state

    fn, on_device = jax.jit(lambda x: walk(x, lax.while_loop)), jnp.asarray(links)
    assert int(fn(on_device)) == n
    assert best_time(fn, on_device) < best_time(walk, links, interpreted, repeats=3)
