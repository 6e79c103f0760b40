"""Products that read packed copies, use dot instructions or take Winograd's method."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RNG = np.random.default_rng(0)


def small_integers(shape, dtype=np.float32, low=-4, high=5):
    return RNG.integers(low, high, shape).astype(dtype)


def on_device(*arrays):
    """`device_put` may share the host's memory, of which no copy is kept."""
    return [jnp.array(array).block_until_ready() for array in arrays]


def result_of_each_call(function, *arrays):
    """The first call has no copies, the second makes them, and the third reads them."""
    compiled, arguments = jax.jit(function), on_device(*arrays)
    first, *later = (np.array(compiled(*arguments)) for _ in range(3))
    for result in later:
        np.testing.assert_array_equal(result, first)
    return first


def bytes_in_use():
    return jax.devices()[0].memory_stats()["bytes_in_use"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "spec, left, right",
    [
        ("mk,kn->mn", (13, 777), (777, 203)),
        ("mk,nk->mn", (70, 130), (333, 130)),
        ("km,kn->mn", (401, 200), (401, 520)),
        ("bmk,bkn->bmn", (3, 20, 64), (3, 64, 100)),
        ("mij,jaib->mab", (60, 9, 11), (11, 7, 9, 30)),
    ],
)
def test_copies_change_no_result(spec, left, right, dtype):
    a, b = (
        RNG.standard_normal(left).astype(dtype),
        RNG.standard_normal(right).astype(dtype),
    )
    with jax.enable_x64():
        got = result_of_each_call(
            lambda a, b: jnp.maximum(jnp.einsum(spec, a, b), -1), a, b
        )
    want = np.maximum(np.einsum(spec, a, b, dtype=np.float64), -1)
    np.testing.assert_allclose(got, want, atol=2000 * np.finfo(dtype).eps)


def test_a_copy_is_made_at_the_second_use_and_goes_with_its_array():
    x, w = on_device(small_integers((16, 256)), small_integers((256, 512)))
    gc.collect()
    product, before = jax.jit(jnp.dot), bytes_in_use()
    growth = []
    for _ in range(3):
        product(x, w).block_until_ready().delete()
        growth.append(bytes_in_use() - before)
    assert growth == [0, w.nbytes, w.nbytes]
    w.delete()
    assert bytes_in_use() - before == -w.nbytes


def test_new_weights_never_meet_an_old_copy():
    x, w = small_integers((16, 256)), small_integers((256, 512))
    product, update = jax.jit(jnp.dot), jax.jit(lambda w: w + 1, donate_argnums=0)
    (weights,) = on_device(w)
    for step in range(3):
        for _ in range(3):
            np.testing.assert_array_equal(product(x, weights), x @ (w + step))
        weights = update(weights)


def test_weights_that_are_constants():
    x, w = small_integers((16, 256)), small_integers((256, 512))
    np.testing.assert_array_equal(result_of_each_call(lambda x: x @ w, x), x @ w)


def test_programs_share_equal_constants_and_their_copies():
    first, second = small_integers((2, 512, 512))
    any_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 512"), np.float32)

    def run_model(v, w, row_counts):
        forward = jax.jit(lambda x: jnp.clip(x @ v, -4, 4) @ w)
        model = jax.jit(jax.export.export(forward)(any_rows).call)
        for rows in [*row_counts] * 3:
            x = small_integers((rows, 512))
            np.testing.assert_array_equal(model(x), np.clip(x @ v, -4, 4) @ w)
        return model

    gc.collect()
    before = bytes_in_use()
    models = [run_model(first, second, range(1, 40, 3)), run_model(second, first, [16])]
    # Each weight is there once, and once more for each width of tile that reads it.
    assert bytes_in_use() - before <= 4 * (first.nbytes + second.nbytes)
    models.clear()
    jax.clear_caches()
    gc.collect()
    assert bytes_in_use() - before < first.nbytes


@pytest.mark.parametrize("rows, width", [(4, 40), (7, 128), (20, 99), (64, 300)])
def test_weights_of_nested_loops(rows, width):
    def run(h, w):
        inner = lambda _, h: jnp.tanh(h @ w) + jnp.tanh(h @ w.T)
        return lax.fori_loop(0, 2, lambda _, h: lax.fori_loop(0, 3, inner, h), h)

    h = RNG.standard_normal((rows, width)).astype(np.float32)
    w = RNG.standard_normal((width, width)).astype(np.float32) / width
    want = h.astype(np.float64)
    for _ in range(6):
        want = np.tanh(want @ w) + np.tanh(want @ w.T)
    np.testing.assert_allclose(result_of_each_call(run, h, w), want, atol=1e-6)


@pytest.mark.parametrize("spec", ["mk,kn", "mk,nk", "km,kn", "km,nk"])
@pytest.mark.parametrize(
    "left, right",
    [
        (np.int8, np.int8),
        (np.uint8, np.int8),
        (np.int8, np.uint8),
        (np.uint8, np.uint8),
        (np.int16, np.uint8),
        (np.int16, np.int16),
        (jnp.int4, jnp.uint4),
    ],
)
def test_narrow_integers_are_exact_over_their_whole_range(spec, left, right):
    sizes = {"m": 37, "k": 831, "n": 75}
    a, b = (
        RNG.integers(jnp.iinfo(t).min, jnp.iinfo(t).max + 1, [sizes[c] for c in axes])
        for t, axes in zip((left, right), spec.split(","), strict=True)
    )
    product = lambda a, b: jnp.einsum(
        spec + "->mn", a.astype(np.int32), b.astype(np.int32)
    )
    got = result_of_each_call(product, a.astype(left), b.astype(right))
    np.testing.assert_array_equal(got, np.einsum(spec + "->mn", a, b).astype(np.int32))


@pytest.mark.parametrize("spec", ["bmk,bkn", "bmk,bnk", "bkm,bkn"])
@pytest.mark.parametrize("depth", [31, 64, 451])
def test_bf16_factors_are_summed_in_f32(spec, depth):
    sizes = {"b": 2, "m": 33, "k": depth, "n": 130}
    a, b = (
        small_integers([sizes[c] for c in axes], jnp.bfloat16, -99, 99)
        for axes in spec.split(",")
    )
    product = lambda a, b: jnp.einsum(
        spec + "->bmn", a, b, preferred_element_type=np.float32
    )
    want = np.einsum(spec + "->bmn", a.astype(np.float64), b.astype(np.float64))
    np.testing.assert_array_equal(result_of_each_call(product, a, b), want)


def test_the_highest_precision_keeps_subnormal_bf16_factors():
    a, b = (
        np.full((32, 32), 2.0**-130, jnp.bfloat16),
        np.full((32, 32), 2.0**100, jnp.bfloat16),
    )
    got = jnp.dot(a, b, precision="highest")
    np.testing.assert_array_equal(np.asarray(got, np.float32), 2.0**-25)


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4])
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("spec", ["mgk,ngk->mn", "mgk,gkn->mn"])
@pytest.mark.parametrize("in_loop", [False, True])
def test_four_bit_weights(dtype, rows, spec, in_loop):
    sizes = {"m": rows, "g": 9, "k": 32, "n": 176}
    shape = [sizes[c] for c in spec[4:7]]
    x = small_integers((rows, 9, 32))
    w = small_integers(shape, np.int8, jnp.iinfo(dtype).min, jnp.iinfo(dtype).max + 1)
    scales = small_integers([1 if size == 32 else size for size in shape], np.float16)

    def product(x, w, scales):
        def once(x):
            return jnp.einsum(spec, x, w.astype(np.float32) * scales.astype(np.float32))

        return lax.map(once, jnp.stack([x, -x]))[0] if in_loop else once(x)

    got = result_of_each_call(product, x, w.astype(dtype), scales)
    np.testing.assert_array_equal(
        got, np.einsum(spec, x, w * scales.astype(np.float32))
    )


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.int8])
def test_four_bit_weights_that_a_thin_and_a_tall_product_share(dtype):
    x, w = (
        small_integers((33, 256), dtype, -1, 2),
        small_integers((256, 256), np.int8, -1, 2),
    )

    def products(x, w):
        widened = w.astype(dtype)
        return jnp.concatenate([x[:1] @ widened, x[1:] @ widened])

    got = result_of_each_call(products, x, w.astype(jnp.int4))
    np.testing.assert_array_equal(got.astype(np.int32), x.astype(np.int32) @ w)


def test_weights_that_a_loop_spreads_from_one_four_bit_number():
    def run(h, number):
        spread = lambda i: jnp.full(
            (64, 64), (number + i.astype(jnp.int4)).astype(np.float32)
        )
        return lax.fori_loop(0, 2, lambda i, h: h @ spread(i), h)

    got = jax.jit(run)(np.ones((1, 64), np.float32), np.array(2, jnp.int4))
    np.testing.assert_array_equal(got, 64 * 2 * 64 * 3)


def convolve(x, w, padding="SAME", kernel="HWIO"):
    layout = ("NHWC", kernel, "NHWC")
    return lax.conv_general_dilated(x, w, (1, 1), padding, dimension_numbers=layout)


def convolve_in_numpy(x, w, margin):
    padded = np.pad(
        x.astype(np.float64), [(0, 0), (margin, margin), (margin, margin), (0, 0)]
    )
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    return np.einsum("nhwcij,ijco->nhwo", windows, w, optimize=True)


@pytest.mark.parametrize("margin", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["HWIO", "OIHW"])
@pytest.mark.parametrize(
    "shape, features", [((2, 23, 18, 45), 70), ((1, 16, 17, 300), 200)]
)
def test_3x3_convolutions_of_small_integers_are_exact(shape, features, kernel, margin):
    x, w = small_integers(shape), small_integers((3, 3, shape[-1], features))
    stored = w.transpose(["HWIO".index(axis) for axis in kernel])
    layer = lambda x, w: jax.nn.relu(convolve(x, w, [(margin, margin)] * 2, kernel) + 1)
    want = np.maximum(convolve_in_numpy(x, w, margin) + 1, 0)
    np.testing.assert_array_equal(result_of_each_call(layer, x, stored), want)


def test_a_nan_stays_within_the_windows_that_hold_it():
    x, w = small_integers((1, 25, 25, 64)), small_integers((3, 3, 64, 64))
    for row, column in [(0, 0), (5, 8), (12, 13), (24, 23)]:
        x[0, row, column, 3] = np.nan
    np.testing.assert_array_equal(
        result_of_each_call(convolve, x, w), convolve_in_numpy(x, w, 1)
    )


@pytest.mark.parametrize("features", [64, 70])
def test_infinities_and_huge_pixels_give_what_a_direct_convolution_does(features):
    x, w = small_integers((1, 25, 24, 64)), small_integers((3, 3, 64, features))
    x[0, 0, 0, 1], x[0, 9, 9, 0], x[0, 10, 11, 5] = np.inf, np.inf, -np.inf
    x[0, 24, 23, 63] = np.inf
    # Their difference overflows, though no result does.
    x[0, 17, 3, 7], x[0, 19, 3, 7] = 2.0**127, -(2.0**127)
    w[:, :, 7] = 0
    with np.errstate(invalid="ignore"):
        want = convolve_in_numpy(x, w, 1)
    assert np.isinf(want).any() and np.isnan(want).any()
    np.testing.assert_array_equal(result_of_each_call(convolve, x, w), want)


def test_an_infinite_weight_gives_infinities():
    x, w = np.ones((1, 26, 26, 64), np.float32), np.ones((3, 3, 64, 64), np.float32)
    w[0, 0, 2, 9] = np.inf
    np.testing.assert_array_equal(convolve(x, w, "VALID"), convolve_in_numpy(x, w, 0))
