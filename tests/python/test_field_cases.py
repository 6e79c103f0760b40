"""Faults that users of tensor compilers have met in the field.

Expected values come from NumPy, SciPy, the StableHLO specification or plain
arithmetic, never from another compiler. The case about large offsets needs about
2.5 GB of memory. The cases about cost are in benchmarks/field_costs.py.
"""

import functools
import gc
import os
import resource
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

F32 = np.float32
I32 = np.int32
BF16 = jnp.bfloat16
CHILD_CAP_S = 120
CHILD_ENTRIES = {}


def run(fn, *args):
    return jax.tree.map(np.asarray, jax.jit(fn)(*args))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(F32)


def child_entry(fn):
    CHILD_ENTRIES[fn.__name__] = fn
    return fn


def run_child(fn, **env):
    done = subprocess.run(
        [sys.executable, __file__, fn.__name__],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=CHILD_CAP_S,
        check=False,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stderr[-2000:]}"


def isolated(fn):
    # A crash, a hang or a large allocation stays in a process of its own.
    child_entry(fn)

    @functools.wraps(fn)
    def test():
        run_child(fn)

    return test


def cache_env(directory):
    return {
        "JAX_COMPILATION_CACHE_DIR": str(directory),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        "XDG_CACHE_HOME": str(directory),
        "TENON_CACHE": "",
        "TENON_CACHE_MIN_MS": "0",
    }


def cache_files(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    assert files, "nothing was written to the cache directory"
    return files


def test_scaled_softmax_of_large_logits():
    """FMA contraction: one product is rounded differently in two fusions."""
    logits = normal(12, 50) * F32(4e11)
    scale = F32(0.37)
    got = run(lambda x: jax.nn.softmax(x * scale), logits)
    want = scipy.special.softmax(logits.astype(float) * float(scale), axis=-1)
    assert_allclose(got, want, atol=1e-6)


def test_difference_of_equal_squares_is_zero():
    """FMA contraction: only one of two equal products is rounded."""
    side = normal(200)
    got = run(lambda c, a: jnp.sqrt(c * c - a * a), side, side.copy())
    assert_array_equal(got, np.zeros(200))


def test_adding_and_removing_a_constant_rounds():
    """Reassociation: two constants are merged across a rounding step."""
    x = normal(100) * F32(50)
    shift = F32(3 * 2**22)  # Neighbouring floats of this size are 1 apart.
    assert_array_equal(run(lambda x: (x + shift) - shift, x), np.rint(x))


def test_identities_respect_the_sign_of_zero():
    """Algebraic simplification: a rewrite that is wrong for negative zero."""
    x = F32([-0.0, 0.0, 4.0])
    got = run(lambda x: (1 / x**0.5, 1 / (0.0 - x), 1 / (x + 0.0)), x)
    assert_allclose(got[0], [np.inf, np.inf, 0.5], rtol=1e-6)
    assert_allclose(got[1], [np.inf, np.inf, -0.25], rtol=1e-6)
    assert_allclose(got[2], [np.inf, np.inf, 0.25], rtol=1e-6)


def test_exact_quotients_are_exact():
    """Fast math: division is folded away or replaced by a reciprocal."""
    special = F32([0, np.inf, np.nan, -7.3])
    assert_array_equal(run(lambda x: x / x, special), [np.nan] * 3 + [1])
    counts = np.arange(1, 1001, dtype=F32)
    assert_array_equal(run(lambda x: jnp.floor(x / 41), counts * 41), counts)


def test_floor_division_inside_a_loop():
    """Integer division: the sign correction is lost in a loop body."""
    start = I32([1, -1, 1000, -1000, 2**31 - 1, -(2**31), 0])
    divisors = I32([-3, 2, -7])

    def step(x, d):
        return x // d, (x // d, x % d)

    _, (quotients, remainders) = run(functools.partial(lax.scan, step), start, divisors)
    x = start
    for d, q, r in zip(divisors, quotients, remainders, strict=True):
        assert_array_equal(r, x % d)
        x = x // d
        assert_array_equal(q, x)


def test_narrow_unsigned_start_index():
    """Integer conversion: an unsigned index is widened as if it were signed."""
    table = np.arange(40_000, dtype=I32)
    for index in (np.uint8(201), np.uint16(39_000)):
        got = run(lambda t, i: lax.dynamic_slice(t, (i,), (2,)), table, index)
        assert_array_equal(got, [int(index), int(index) + 1])


def test_slice_of_a_slice_clamps_each_start():
    """Out of bounds: a dynamic slice start is not clamped to its own operand."""
    x = np.arange(100, 130, dtype=I32)

    def window(x, i, j):
        return lax.dynamic_slice(lax.dynamic_slice(x, (i,), (10,)), (j,), (3,))

    for i, j in [(4, 2), (4, 9), (26, 1), (500, 500)]:
        first = min(i, 20) + min(j, 7)
        assert_array_equal(run(window, x, i, j), x[first : first + 3])


def test_batched_scatter_drops_rows_out_of_range():
    """Out of bounds: a dropped update lands in the next batch element."""
    rows = I32([[1, 5], [6, 2], [2**31 - 1, 4]])
    values = normal(3, 2, 7)

    def put(r, v):
        return jnp.zeros((5, 7)).at[r].set(v, mode="drop")

    want = np.zeros((3, 5, 7), F32)
    for b, k in np.argwhere(rows < 5):
        want[b, rows[b, k]] = values[b, k]
    assert_array_equal(run(jax.vmap(put), rows, values), want)


def test_empty_operands_give_full_results():
    """Zero-sized arrays: an empty operand of an op whose result is not empty."""

    def ops(e):
        padded = lax.pad(e, F32(9), [(2, 1, 3), (0, 1, 0)])
        return padded, e.T @ e, e.prod(0), e.max(0, initial=-5.0)

    padded, gram, product, largest = run(ops, np.zeros((0, 4), F32))
    assert_array_equal(padded, np.full((3, 5), F32(9)), strict=True)
    assert_array_equal(gram, np.zeros((4, 4), F32), strict=True)
    assert_array_equal(product, np.ones(4, F32), strict=True)
    assert_array_equal(largest, np.full(4, F32(-5)), strict=True)


def test_half_precision_sums_keep_growing():
    """Narrow accumulator: a 16-bit running sum stalls at 256 or 2048."""
    for dtype in (BF16, np.float16):
        ones = np.ones(6000, dtype)
        running, dot = run(lambda a, b: (jnp.cumsum(a), a @ b), ones, ones)
        assert_allclose(running.astype(float), np.arange(1, 6001), rtol=0.03)
        assert_allclose(float(dot), 6000, rtol=0.01)


def test_long_float32_sum():
    """Long sum: one sequential float32 accumulator loses most digits."""
    x = np.full(5_000_003, 0.3, F32)
    assert_allclose(run(jnp.sum, x), x.sum(dtype=float), rtol=1e-5)


@pytest.mark.parametrize("columns", [2, 16, 67])
def test_long_products_with_few_results(columns):
    """Long sums: a product too thin for tiles adds every term to one float32 total."""
    rows = 20_000_001 // columns
    x = np.full((rows, columns), 0.1, F32)
    expected = rows * float(x[0, 0]) ** 2
    assert_allclose(run(lambda x: x[:, 0] @ x, x), expected, rtol=1e-5)
    assert_allclose(run(lambda x: x[:, :2].T @ x, x), expected, rtol=1e-5)


def test_long_window_sum():
    """Long sums: a float32 total of ones stops growing at 2**24."""
    size = 20_000_000
    total = run(
        lambda x: lax.reduce_window(
            jnp.full(size, x), 0.0, lax.add, (size,), (1,), [(1, 0)]
        ),
        F32(1),
    )
    assert_array_equal(total, F32([size - 1, size]))


def test_complex_functions_on_the_negative_axis():
    """Branch cut: the sign of a zero imaginary part is ignored."""
    z = np.complex64([complex(r, i) for r in (-9, -0.25) for i in (0.0, -0.0)])
    log, root = run(lambda z: (jnp.log(z), jnp.sqrt(z)), z)
    assert_allclose(log, np.log(z.astype(complex)), atol=1e-5)
    assert_allclose(root, np.sqrt(z.astype(complex)), atol=1e-5)


def test_unequal_floats_have_a_nonzero_difference():
    """Subnormals: a result is flushed to zero where IEEE 754 underflows gradually."""
    tiny = np.finfo(F32).tiny
    a, b = F32([1.75, 1.5]) * tiny, F32([1.25, 1.0]) * tiny
    differ, gap = run(lambda a, b: (a != b, a - b), a, b)
    assert differ.all()
    assert_array_equal(gap.view(I32), [2**22, 2**22])


def test_sort_puts_every_nan_last():
    """Sorting with NaN: the sign bit of a NaN or a zero decides its place."""
    x = np.round(normal(3000))
    x[::7] = np.nan
    x[3::11] = np.copysign(np.nan, -1)
    x[5::13] = -np.inf
    ordered, order = run(lambda x: (jnp.sort(x), jnp.argsort(x)), x)
    assert_array_equal(ordered, np.sort(x))
    assert_array_equal(order, np.argsort(x, kind="stable"))


def test_max_and_min_see_a_nan_at_every_length():
    """NaN propagation: one code path of a reduction skips NaN."""
    for n in (5, 300, 20_000):
        for position in (0, n // 2, n - 1):
            x = normal(n)
            x[position] = np.nan
            got = [run(jnp.max, x), run(jnp.min, x)]
            assert np.isnan(got).all(), f"{got} for length {n}, NaN at {position}"


def test_shifting_rows_within_one_array():
    """In-place aliasing: an update reads elements it has already overwritten."""
    history = np.arange(1, 36, dtype=I32).reshape(7, 5)

    def age(h):
        h = h * 3
        return h.at[2:].set(h[:-2])[None]

    want = 3 * np.concatenate([history[:2], history[:-2]])
    assert_array_equal(run(age, history)[0], want)


@isolated
def test_product_and_sum_of_rank_seven_arrays():
    """High rank: a fused reduction overruns a fixed limit on dimensions."""
    shape = (2, 1, 3, 4, 6, 8, 10)
    a, b = normal(*shape), normal(*shape) + 1
    for axis in (0, 3, 6):
        got = run(lambda a, b, axis=axis: (a * b).sum(axis), a, b)
        assert_allclose(got, (a.astype(float) * b).sum(axis), atol=1e-4)


@isolated
def test_byte_offsets_beyond_two_gigabytes():
    """Large offsets: 32-bit address arithmetic wraps around."""
    shape = (132, 1024, 4096)

    def fill(seed):
        i, j, k = (lax.broadcasted_iota(I32, shape, d) for d in range(3))
        return seed + i * 10_000 + j * 5 + k

    big = jax.jit(fill)(7)
    corner = 7 + np.arange(132) * 10_000 + 1023 * 5 + 4095
    assert_array_equal(run(lambda x: x[:, -1, -1], big), corner)
    assert_array_equal(run(lambda x: x.max((1, 2)), big), corner)


@isolated
def test_element_offsets_beyond_31_bits():
    """Large offsets: a position in an array of bytes does not fit in an i32."""
    shape = (520, 1024, 4096)

    def fill(seed):
        i, j, k = (lax.broadcasted_iota(I32, shape, d) for d in range(3))
        return (seed + i // 3 + j * 5 + k).astype(np.uint8)

    big = jax.jit(fill)(7)
    rows = I32([519, 0, 512, 511, 513, 1, 518, 515])
    expected = (7 + rows // 3 + 1023 * 5 + 4095).astype(np.uint8)
    assert_array_equal(run(lambda x, r: x[r, -1, -1], big, rows), expected)
    big = jax.jit(lambda x, r: x.at[r, -1, -1].add(1), donate_argnums=0)(big, rows)
    assert_array_equal(run(lambda x: x[:, -1, -1], big)[rows], expected + 1)


@isolated
def test_memory_is_steady_over_many_compilations():
    """Leak: memory stays held after its executables are dropped."""

    def resident_mb_after(sizes):
        for n in sizes:
            table = np.full(250_000 + n, n, F32)
            assert run(lambda x, t=table: (x * t)[::1000], np.ones_like(table))[0] == n
            jax.clear_caches()
            gc.collect()
        with open("/proc/self/statm") as stats:
            return int(stats.read().split()[1]) * resource.getpagesize() / 2**20

    warm = resident_mb_after(range(1, 11))
    growth = resident_mb_after(range(11, 71)) - warm
    assert growth < 40, f"{growth:.0f} MB kept from 60 programs of 1 MB each"


@isolated
def test_host_callbacks_under_a_deep_queue():
    """Deadlock: a host callback waits behind the work that is queued after it."""
    seen = []

    def body(i, x):
        jax.debug.callback(lambda i: seen.append(int(i)), i)
        return x + 1

    advance = jax.jit(lambda x: lax.fori_loop(0, 5, body, x))
    x = jnp.zeros((300, 300))
    for _ in range(100):
        x = advance(x) * 1
    assert_array_equal(x, np.full((300, 300), 500))
    jax.effects_barrier()
    assert sorted(seen) == sorted(list(range(5)) * 100)


@child_entry
def cached_program():
    x = np.arange(12, dtype=I32).reshape(3, 4)
    assert_array_equal(run(lambda x: x @ x.T + 1, x), x @ x.T + 1)


def test_truncated_cache_entries_are_survived(tmp_path):
    """Corrupt cache: a half-written entry stops the program."""
    run_child(cached_program, **cache_env(tmp_path))
    for path in cache_files(tmp_path):
        os.truncate(path, path.stat().st_size // 2)
    run_child(cached_program, **cache_env(tmp_path))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    CHILD_ENTRIES[sys.argv[1]]()
