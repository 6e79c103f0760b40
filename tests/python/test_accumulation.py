"""Reductions, scans and scatters keep their digits and their range, on a CPU and a GPU.

Expected values come from NumPy in a wider type.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tenon
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from xla_oracle import xla_device

F32, BF16, F16, F8 = np.float32, jnp.bfloat16, np.float16, jnp.float8_e5m2


def run(device, function, *arguments):
    with jax.enable_x64(True):
        results = jax.jit(function)(*jax.device_put(arguments, device))
    return jax.tree.map(np.asarray, results)


def wide(x):
    return np.asarray(x).astype(complex if np.iscomplexobj(x) else float)


def uniform(*shape, dtype=F32):
    return np.random.default_rng(shape).uniform(0.5, 1.5, shape).astype(dtype)


def assert_rounded(got, want, f32_ulps=16):
    """A narrow result may be off by its own rounding alone."""
    eps = float(jnp.finfo(got.dtype).eps)
    assert_allclose(wide(got), want, rtol=eps * (f32_ulps if eps < 1e-6 else 0.51))


def log_sum(x, axes):
    return lax.reduce(x, np.array(-np.inf, x.dtype), jnp.logaddexp, axes)


@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "reverse"),
    [
        (BF16, (7,), 0, False),
        (BF16, (3, 1027), 1, True),
        (F16, (700, 37), 0, False),
        (F8, (300,), 0, False),
        (F32, (70001,), 0, False),
        (F32, (4201, 3), 0, True),
        (F32, (40, 2, 65), 2, False),
    ],
)
def test_running_log_sum(device, dtype, shape, axis, reverse):
    x = uniform(*shape, dtype=dtype)
    got = run(device, lambda x: lax.cumlogsumexp(x, axis, reverse), x)
    oriented = (lambda x: np.flip(x, axis)) if reverse else np.asarray
    assert_rounded(got, oriented(np.logaddexp.accumulate(oriented(wide(x)), axis)))


def test_running_log_sum_does_not_stall_far_from_zero(device):
    x = uniform(150_000) - F32(700)
    assert_rounded(run(device, lax.cumlogsumexp, x), np.logaddexp.accumulate(wide(x)))


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="it writes no chlo.scan")
def test_a_running_sum_that_was_lowered_for_another_gpu():
    x = np.ones((2, 1024), BF16)
    traced = jax.jit(lambda x: x.cumsum(1)).trace(x)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "chlo.scan" in text
    assert_rounded(tenon.compile(text)(x)[0], wide(x).cumsum(1))


def test_running_log_sum_of_complex_numbers(device):
    x = uniform(5000) + 0.5j * uniform(5000)[::-1]
    want = np.log(np.exp(wide(x)).cumsum())
    assert_rounded(run(device, lax.cumlogsumexp, x), want)


@pytest.mark.parametrize("dtype", [BF16, F32])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 5), (0,)), ((20011, 16), (0,)), ((2, 50021), (1,)), ((90, 3, 91), (0, 2))],
)
def test_reducers_of_ones_own(device, dtype, shape, axes):
    def reduce(x):
        return log_sum(x, axes), lax.reduce(x, dtype(0), jnp.hypot, axes)

    x = np.full(shape, 0.3, dtype)
    sums, norms = run(device, reduce, x)
    assert_rounded(sums, np.log(np.exp(wide(x)).sum(axes)))
    assert_rounded(norms, np.sqrt((wide(x) ** 2).sum(axes)), f32_ulps=32)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [BF16, F32])
def test_several_results_keep_their_digits_and_order(device, dtype, axis):
    def join(a, b):
        return a[0] + b[0], jnp.where(a[1] != 0, a[1], b[1])

    x = np.moveaxis(np.full((30011, 8), 0.1, dtype), 0, axis)
    marks = np.moveaxis(
        np.maximum(np.arange(30011 * 8).reshape(-1, 8) - 9999, 0), 0, axis
    )
    sums, first = run(
        device,
        lambda *xs: lax.reduce(xs, (dtype(0), dtype(0)), join, (axis,)),
        x,
        marks.astype(dtype),
    )
    assert_rounded(sums, wide(x).sum(axis))
    assert_array_equal(first, np.where(marks > 0, marks, 99999).min(axis))


@pytest.mark.parametrize("shape", [(5003,), (5003, 9)])
def test_blocks_keep_the_order_of_a_reducer_that_rounds(device, shape):
    """Composes the maps x -> a x + b."""

    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    a, b = np.where(uniform(*shape) > 1, F32(1), F32(-1)), np.round(4 * uniform(*shape))
    _, got = run(
        device, lambda *f: lax.reduce(f, (F32(1), F32(0)), compose, (0,)), a, b
    )
    want = np.zeros(shape[1:])
    for factor, shift in zip(a, b, strict=True):
        want = want * factor + shift
    assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_long_windows(device, dtype):
    def pool(x):
        window = (9000,), (500,), "VALID"
        least = np.array(-np.inf, dtype)
        return (
            lax.reduce_window(x, least, jnp.logaddexp, *window),
            lax.reduce_window(x, dtype(0), lax.add, *window),
        )

    x = np.full(12000, 0.1, dtype)
    log_sums, sums = run(device, pool, x)
    assert_rounded(log_sums, np.full(7, float(x[0]) + np.log(9000)))
    assert_rounded(sums, np.full(7, float(x[0]) * 9000))


def test_a_reducer_that_holds_a_loop(device):
    def add_in_halves(a, b):
        return lax.fori_loop(0, 2, lambda _, total: total + b / 2, a)

    total = run(
        device,
        lambda x: lax.reduce(x, BF16(0), add_in_halves, (0,)),
        np.ones(608, BF16),
    )
    assert total == 608


@pytest.mark.parametrize(
    "factors",
    [
        1 + (uniform(100_000) - F32(0.9)) * F32(1e-6),
        np.full((5000, 3), 0.999, F32),
        np.full(20_000, np.exp(0.01j), np.complex64),
    ],
)
def test_many_factors_whose_roundings_lean_one_way(device, factors):
    running, whole = run(device, lambda x: (x.cumprod(0), x.prod(0)), factors)
    assert_rounded(running, wide(factors).cumprod(0), f32_ulps=2)
    assert_rounded(whole, wide(factors).prod(0), f32_ulps=2)


@pytest.mark.parametrize(
    ("dtype", "large"),
    [
        (F32, 2.0**100),
        (BF16, 2.0**100),
        (F16, 2.0**14),
        (np.float64, 2.0**1000),
        (np.complex64, 2.0**100 * 1j),
    ],
)
@pytest.mark.parametrize("pairs", [2, 20, 3001])
def test_factors_that_undo_each_other_in_any_order(device, dtype, large, pairs):
    def products(x):
        whole = (1, 2 * pairs), (1, 1), "VALID"
        return (
            x.prod(1),
            x.T.prod(0),
            x.prod(),
            x.cumprod(1)[:, -1],
            lax.reduce_window(x, dtype(1), lax.mul, *whole),
        )

    pair = np.array([large, 1 / large], dtype)
    x = np.stack([np.tile(pair, pairs), pair.repeat(pairs), pair[::-1].repeat(pairs)])
    for product in run(device, products, x):
        assert_array_equal(wide(product), 1)


@pytest.mark.parametrize(
    "z", [np.complex64(1e30 + 1e-20j), np.complex128(1e-150 + 1e300j)]
)
@pytest.mark.parametrize("count", [3, 200])
def test_products_keep_the_smaller_component(device, z, count):
    x = np.array([z] + [1] * (count - 1), z.dtype)
    for product in run(device, lambda x: (x.prod(), x.cumprod()), x):
        assert_array_equal(product, z)


def test_a_scattered_product_leaves_other_elements_alone(device):
    x = np.complex64([3e38 + 1e-45j, complex(np.inf, 1e-30), complex(np.nan, -0.0), 2])
    got = run(device, lambda x, i: x.at[i].mul(3), x, np.array([3, 3]))
    assert got[:3].tobytes() == x[:3].tobytes()
    assert got[3] == 18


def test_a_product_that_is_cut_into_parts(device):
    x = F32([8, 0.125]).repeat(100_000)
    assert run(device, lambda x: lax.reduce(x, F32(3), lax.mul, (0,)), x) == 3


@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_products_at_the_ends_of_the_range(device, dtype):
    least, most = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    rows = [
        ([most, most, -0.0], -0.0),
        ([least, least, np.inf], np.inf),
        ([0, 2, np.inf], np.nan),
        ([1, np.nan, 0], np.nan),
        ([most, -2, 1], -np.inf),
        ([most, 2, 0.5], most),
        ([least, 0.25, 4], least),
        ([least, 0.5, 3], 2 * least),
        ([least, -least, least], -0.0),
    ]
    x, want = (np.array(column, dtype) for column in zip(*rows, strict=True))
    got = run(device, lambda x: x.prod(1), x)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got[want == 0]), True)


@pytest.mark.parametrize(
    ("dtype", "huge"), [(F32, 2.0**125), (BF16, 2.0**125), (np.float64, 2.0**1021)]
)
@pytest.mark.parametrize("pairs", [20, 3000, 50_000])
def test_huge_terms_that_undo_each_other(device, dtype, huge, pairs):
    x = np.tile(np.array([huge, -huge], dtype), (4, pairs))
    x[1, -1] = 0
    x[2, 1::2] = 0
    x[3] = np.finfo(F32).tiny
    want = [0, huge, np.inf, 2 * pairs * float(np.finfo(F32).tiny)]
    assert_rounded(run(device, lambda x: x.sum(1), x), want)
    assert_rounded(run(device, lambda x: x.sum(0), x.T.copy()), want)


@pytest.mark.parametrize("dtype", [BF16, F16, F8])
@pytest.mark.parametrize(("rows", "count"), [(3, 4100), (9000, 200), (40000, 1100)])
def test_scattered_rows_of_narrow_floats(device, dtype, rows, count):
    def scatter(table, tokens, updates):
        return table.at[tokens].add(updates), table.at[tokens].subtract(updates)

    tokens = np.resize([2, 0, 2, rows + 5, 2, rows - 1, 2], count)
    table, updates = uniform(rows, 5, dtype=dtype) / 64, uniform(count, 5, dtype=dtype)
    table = table.astype(dtype)
    sums = np.zeros((rows + 6, 5))
    np.add.at(sums, tokens, wide(updates))
    added, subtracted = run(device, scatter, table, tokens, updates)
    assert_rounded(added, wide(table) + sums[:rows])
    assert_rounded(subtracted, wide(table) - sums[:rows])


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize(
    ("count", "width"), [(300, ()), (300, (40,)), (30_720, ()), (33_000, ())]
)
def test_few_updates_meet_in_many_places(device, dtype, count, width):
    rows = 100 * count
    at = np.random.default_rng(0).integers(0, count // 4, count) * 400
    at[:4] = rows + 1, rows - 1, rows, rows - 1
    table, updates = np.ones((rows, *width), dtype), uniform(count, *width, dtype=dtype)
    want = wide(table)
    np.add.at(want, at[at < rows], wide(updates)[at < rows])
    assert_rounded(
        run(device, lambda x, at, y: x.at[at].add(y), table, at, updates), want
    )


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_a_few_scattered_factors_need_no_sort_and_no_copy(dtype, tmp_path):
    def scale(table, at):
        return table.at[at].multiply(2)

    table, at = jnp.ones(1_000_000, dtype), np.arange(1000) // 4
    options = {"tenon_dump": str(tmp_path)}
    jitted = jax.jit(scale, donate_argnums=0, compiler_options=options)
    compiled = jitted.lower(table, at).compile()
    (graph,) = tmp_path.rglob("*-expand.mlir")
    assert "tenon.sort_order" not in graph.read_text()
    assert compiled.memory_analysis().temp_size_in_bytes < table.nbytes / 20
    assert_array_equal(wide(compiled(table, at)[:251]), [16] * 250 + [1])


def test_scattered_windows_that_overlap_in_part(device):
    axes = lax.ScatterDimensionNumbers((0, 2), (), (1,))
    starts = np.resize([7, 9, 8, 99_998], (800, 1))
    got = run(
        device,
        lambda x, starts, updates: lax.scatter_add(x, starts, updates, axes),
        np.zeros((2, 100_000), BF16),
        starts,
        np.ones((2, 800, 3), BF16),
    )
    want = np.zeros(100_000)
    want[7:12] = 200, 400, 600, 400, 200
    assert_array_equal(wide(got), [want, want])


def test_a_small_scatter_in_a_loop_needs_no_copy_of_its_array():
    def count(table, tokens):
        return lax.scan(lambda table, at: (table.at[at].add(1), None), table, tokens)[0]

    table, tokens = jnp.zeros((100_000, 8), BF16), np.full((3, 320), 5)
    compiled = jax.jit(count, donate_argnums=0).lower(table, tokens).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < table.nbytes / 20
    assert_array_equal(wide(compiled(table, tokens)[5]), 960)


@pytest.mark.parametrize("size", [2, 50_000])
def test_scattered_factors_that_undo_each_other(device, size):
    factors = F32([2**100, 2**-100]).repeat(30)
    got = run(
        device, lambda x, y: x.at[np.ones(60, int)].multiply(y), uniform(size), factors
    )
    assert_array_equal(got, uniform(size))


@pytest.mark.parametrize(
    ("shape", "window", "strides", "padding", "base_dilation", "window_dilation"),
    [
        ((300_011,), (300_007,), (2,), [(3, -2)], (1,), (1,)),
        ((3, 150_001), (2, 140_009), (1, 9001), [(0, 0), (1, 7)], (1, 2), (1, 2)),
        ((1202, 501), (601, 500), (601, 1), [(0, 0), (0, 0)], (1, 1), (1, 1)),
    ],
)
def test_huge_windows_keep_their_terms_and_their_order(
    device, shape, window, strides, padding, base_dilation, window_dilation
):
    def chain(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    def reductions(slopes, offsets):
        geometry = window, strides, padding, base_dilation, window_dilation
        one, zero = np.uint32(1), np.uint32(0)
        maps = lax.reduce_window((slopes, offsets), (one, zero), chain, *geometry)
        # XLA, which gives the expected values, takes padding for an identity.
        initial = zero if np.any(padding) else np.uint32(5)
        return *maps, lax.reduce_window(offsets, initial, lax.add, *geometry)

    slopes, offsets = np.random.default_rng(0).integers(
        2**32, size=(2, *shape), dtype="u4"
    )
    slopes |= 1
    with jax.default_device(xla_device()):
        want = jax.jit(reductions)(slopes, offsets)
    assert_array_equal(run(device, reductions, slopes, offsets), want)


def test_gradient_of_a_maximum_that_many_windows_share(device):
    def pooled(x):
        least = np.array(-np.inf, BF16)
        return lax.reduce_window(x, least, lax.max, (640,), (1,), "VALID").sum()

    x = np.zeros(1279, BF16)
    x[639] = 1
    assert_array_equal(wide(run(device, jax.grad(pooled), x)), 640 * wide(x))


@pytest.mark.parametrize(("count", "width"), [(400_000, ()), (20_000, (17,))])
def test_very_many_f32_terms_scattered_to_a_few_elements(device, count, width):
    at = np.resize(np.int8([1, 99, 1, 40]), count)
    terms = np.full((count, *width), 0.1, F32)
    got = run(
        device, lambda x, at, y: x.at[at].add(y), np.ones((50, *width), F32), at, terms
    )
    want = np.ones((50, *width))
    want[1] += float(F32(0.1)) * count / 2
    want[40] += float(F32(0.1)) * count / 4
    assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("dtype", [F32, np.complex64])
@pytest.mark.parametrize(
    ("rows", "count", "width"), [(12_000_000, 400_000, ()), (70_000, 40_000, (3,))]
)
def test_very_many_f32_terms_scattered_into_a_large_array(
    device, rows, count, width, dtype
):
    def scatter(x, at, terms):
        return x.at[at].add(terms), x.at[at].subtract(terms)

    at = np.random.default_rng(0).integers(0, rows, count)
    at[::2], at[1::8], at[3::8] = 7, rows - 1, rows + 3
    terms = np.full((count, *width), 0.1 if dtype == F32 else 0.1 - 0.2j, dtype)
    x = np.full((rows, *width), -0.0, dtype)
    added, subtracted = run(device, scatter, x, at, terms)
    touched, counts = np.unique(at[at < rows], return_counts=True)
    want = wide(terms[: touched.size].T * np.float64(1) * counts).T
    for got in added, -subtracted:
        assert_allclose(got[touched], want, rtol=1e-5)
        assert np.count_nonzero(got) == want.size
    assert np.signbit(np.delete(added.real, touched, 0)).all()


def test_a_long_sum_copies_neither_its_array_nor_its_updates(device):
    table, updates = np.zeros((20_000, 128), F32), np.ones((9000, 128), F32)
    arguments = jax.device_put((table, np.arange(9000), updates), device)
    scatter = jax.jit(lambda x, at, y: x.at[at].add(y), donate_argnums=0)
    compiled = scatter.lower(*arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < updates.nbytes / 10


def test_very_many_f32_windows_in_batches_that_overlap_in_part(device):
    def scatter(x, starts):
        axes = lax.ScatterDimensionNumbers((1,), (), (0,))
        return lax.scatter_add(x, starts, jnp.full((len(starts), 2), 0.1, F32), axes)

    starts = np.stack([np.resize([7, 8, 99_999], 30_000), np.full(30_000, 8)])
    got = run(device, jax.vmap(scatter), np.zeros((2, 100_000), F32), starts[..., None])
    want = np.zeros(got.shape)
    want[:, 7:10] = [1000, 2000, 1000], [0, 3000, 3000]
    assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("dtype", [F32, BF16, F8])
def test_a_nan_of_either_sign_is_never_the_least(device, dtype):
    x = np.array([3, -np.nan, 1, np.nan, -np.inf, 2], dtype)
    least, at = run(device, lambda x: lax.approx_min_k(x, 3), x)
    assert_array_equal(wide(least), [-np.inf, 1, 2])
    assert_array_equal(at, [4, 2, 5])
    assert_array_equal(run(device, lambda x: lax.approx_max_k(x, 3), x)[1], [1, 3, 0])
