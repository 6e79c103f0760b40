"""Each strategy of the CPU and GPU schedules that needs large arrays, against XLA:CPU.

Under ctest the GPU is the stand-in, reporting few multiprocessors, so that modest arrays are
scheduled as large ones are. Sums have small integers as terms, and so are exact in any order.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from xla_oracle import xla_device


def whole(*shape, high=8, dtype=np.float32):
    return np.random.default_rng(shape).integers(-high, high, shape).astype(dtype)


def positions(count, high):
    return whole(*np.atleast_1d(count), high=high, dtype=np.int32)


def convolution_gradients(x, w):
    groups = x.shape[3] // w.shape[2]
    layout = ("NHWC", "HWIO", "NHWC")
    y, pull_back = jax.vjp(
        lambda x, w: lax.conv_general_dilated(
            x, w, (2, 1), "SAME", None, None, layout, groups
        ),
        x,
        w,
    )
    return y, pull_back(y % 3)


def transposed_convolution(x, w):
    layout = ("NCHW", "OIHW", "NCHW")
    return lax.conv_general_dilated(
        x, w, (1, 1), ((-1, 4), (5, 0)), (2, 3), None, layout
    )


def sparse(*shape):
    values = whole(*shape, high=1000, dtype=np.int32)
    return np.where(values > 980, values, 0)


def count_down(x):
    def step(state):
        x, bins = state
        return jnp.roll(x, 1) - 1, bins.at[x.astype(np.int32) % 5].add(jnp.sort(x))

    return lax.while_loop(lambda state: state[0].sum() > -2000, step, (x, x[:5]))


def running_sums(rows):
    return lax.scan(lambda total, row: (total + row, total), rows[0], rows)[1]


def activation_gradient(x, w):
    with jax.default_matmul_precision("highest"):
        return jax.grad(lambda x: (jax.nn.gelu(x @ w) @ w.T).var())(x)


def add_windows(x, starts, windows):
    """They overlap in part along the first axis, and meet whole along the second."""
    axes = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return lax.scatter_add(x, starts, windows, axes)


EXACT = {
    "vectors with a tail": (lambda x: x * 2 + 1, whole(9001, dtype=np.int8)),
    "transpose": (lambda x: x + x.T, whole(70, 70)),
    "batched transpose": (
        lambda x: x.transpose(2, 1, 0) > 0,
        whole(45, 3, 37, dtype=np.float16),
    ),
    "row sums": (lambda x: x.sum(1), whole(37, 1000)),
    "column sums": (lambda x: x.sum(0), whole(130, 2048)),
    "sums of a few long columns": (lambda x: x.sum(0), whole(40001, 3)),
    "long argmax": (jnp.argmax, whole(70001, high=5000)),
    "argmax of NaNs": (
        lambda x: jnp.where(x > 0, np.nan, 1.0).argmax(1),
        sparse(3, 999),
    ),
    "unused maxima": (
        lambda x: (lax.argmax(x, 2, np.int32) == 1).sum(1),
        whole(1, 4096, 5, dtype=np.float64),
    ),
    "many short axes": (
        lambda x: (x.sum(), jnp.tensordot(x, x[0].T, 17)),
        whole(*[2] * 18, high=3),
    ),
    "global pooling": (
        lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 200, 200), (1, 1, 1), "VALID"),
        whole(2, 200, 200),
    ),
    "long scans": (
        lambda x: (jnp.cumsum(x, 1), lax.cummax(x, 1, reverse=True)),
        whole(2, 9001),
    ),
    "column scans": (lambda x: jnp.cumsum(x, 0), whole(300, 40)),
    "long stable sort": (jnp.argsort, whole(2, 9001, high=50)),
    "sort in long runs": (jnp.argsort, whole(4, 20001, high=5000)),
    "sort by comparator": (lambda x: jnp.lexsort((x[0], x[1])), whole(2, 4500)),
    "top k of a long row": (lambda x: lax.top_k(x, 40), whole(2, 9001, high=900)),
    "large tiles": (jnp.matmul, whole(520, 36), whole(36, 260)),
    "odd transposed tiles": (lambda a, b: a.T @ b.T, whole(45, 131), whole(67, 45)),
    "f64 tiles": (
        jnp.matmul,
        whole(3, 70, 33, dtype=np.float64),
        whole(3, 33, 50, dtype=np.float64),
    ),
    "packed left matrix": (lambda a, b: a.T @ b, whole(403, 301), whole(403, 50)),
    "flat product": (lambda a, b: a @ b.T + 1, whole(13, 500), whole(203, 500)),
    "two columns": (jnp.matmul, whole(801, 700), whole(700, 2)),
    "phases": (transposed_convolution, whole(2, 16, 15, 14), whole(20, 16, 5, 2)),
    "split depth": (jnp.matmul, whole(24, 2051), whole(2051, 24)),
    "vector times matrix": (jnp.matmul, whole(4099), whole(4099, 40)),
    "convolution": (convolution_gradients, whole(8, 20, 20, 8), whole(3, 3, 8, 16)),
    "convolution of one image": (
        convolution_gradients,
        whole(1, 96, 64, 8),
        whole(3, 3, 8, 16),
    ),
    "grouped convolution": (
        convolution_gradients,
        whole(4, 48, 32, 4),
        whole(2, 1, 1, 4),
    ),
    "atomic scatter": (
        lambda x, i: x[:50].at[i].add(x),
        whole(3000, 4),
        positions(3000, 60),
    ),
    "narrow scatter": (
        lambda x, i: x[:51].at[i].max(x),
        whole(3000, high=200, dtype=jnp.bfloat16),
        positions(3000, 60),
    ),
    "sorted scatter": (
        lambda x, i: x[:900].at[i].multiply(jnp.where(x.real > 0, 1j, -1)),
        whole(2500, dtype=np.complex128),
        positions(2500, 1000),
    ),
    "sorted rows": (
        lambda x, i: (x[:50].at[i].add(x), x[:50].at[i // 40].subtract(x)),
        whole(3000, 32),
        positions(3000, 60),
    ),
    "rows sorted by digits": (
        lambda x, i: (
            jax.ops.segment_sum(x[i % 7], i, 200),
            jax.ops.segment_sum(x[i % 5], i * i, 60_000),
        ),
        whole(7, 32),
        positions(300_000, 250),
    ),
    "few sorted rows": (
        lambda x, i: x.at[i].add(x[:1500]),
        whole(2000, 32),
        positions(1500, 9),
    ),
    "sorted columns": (
        lambda x, i: x[:, :9, 0].at[:, i].add(x[..., 1]),
        whole(33, 70, 2, dtype=np.float64),
        positions(70, 12),
    ),
    "sorted rows of a batch": (
        jax.vmap(
            lambda x, i, j: (
                x[:20].reshape(4, 5, 4, 10).at[i, j].add(x.reshape(-1, 4, 10))
            )
        ),
        whole(3, 65, 40, dtype=jnp.bfloat16),
        positions((3, 65), 5),
        positions((3, 65), 6),
    ),
    "sorted rows of windows": (
        add_windows,
        whole(20, 36),
        positions((50, 2), 20) // np.int32([1, 15]),
        whole(50, 3, 36),
    ),
    "sorted rows with one place": (
        add_windows,
        whole(2, 36),
        positions((70, 2), 2),
        whole(70, 2, 36),
    ),
    "transposed stack": (jax.vmap(running_sums), whole(300, 5, 12)),
    "loop in one group": (count_down, whole(100)),
}

ROUNDED = {
    "softmax of short rows": (jax.nn.softmax, whole(1001, 10)),
    "normalised long rows": (lambda x: jax.nn.standardize(x), whole(37, 1536)),
    "rows that reuse their memory": (
        lambda x: jax.nn.softmax(jax.nn.gelu(jax.nn.standardize(x + x[::-1]))),
        whole(19, 3000),
    ),
    "rows wider than shared memory": (
        lambda x: (
            jnp.exp(x) / jnp.exp(x).max(1, keepdims=True)
            + jnp.exp(x).min(1, keepdims=True)
        ),
        whole(9, 70001),
    ),
    "recomputed activation": (
        activation_gradient,
        whole(70, 40) / 8,
        whole(40, 90) / 8,
    ),
    "long FFT": (jnp.fft.fft, whole(2, 6000, dtype=np.complex64)),
    "FFT in two dimensions": (jnp.fft.rfft2, whole(60, 1024, dtype=np.float64)),
}


def results_on(device, function, *arguments):
    with jax.enable_x64(True):
        results = jax.jit(function)(*jax.device_put(arguments, device))
    return [np.asarray(x) for x in jax.tree.leaves(results)]


def pairs(device, case):
    expected = results_on(xla_device(), *case)
    return zip(results_on(device, *case), expected, strict=True)


@pytest.mark.parametrize("name", EXACT)
def test_exact_results(device, name):
    for got, want in pairs(device, EXACT[name]):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("name", ROUNDED)
def test_rounded_results(device, name):
    for got, want in pairs(device, ROUNDED[name]):
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        assert error < 8 * np.finfo(want.dtype).eps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_rows_are_summed_in_order(device, dtype):
    """The stand-in runs threads in an order of its own, which atomics would show."""
    rng = np.random.default_rng(0)
    rows, at = rng.standard_normal((32, 200)).astype(dtype), rng.integers(0, 3, 32)
    want = np.zeros((3, 200), dtype)
    np.add.at(want, at, rows)
    (got,) = results_on(device, lambda x, at: jax.ops.segment_sum(x, at, 3), rows, at)
    np.testing.assert_array_equal(got, want)


def test_f16_rounds_after_each_op_and_moves_keep_every_bit(device):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    y = np.roll(x, 12345)
    computed, moved = results_on(
        device, lambda x, y: (x * y + x, jnp.where(y > 0, x, x[::-1])), x, y
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(computed, x * y + x)
        expected = np.where(y > 0, x, x[::-1])
    np.testing.assert_array_equal(moved.view(np.uint16), expected.view(np.uint16))


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2)])
def test_a_reducer_need_not_commute(device, axes):
    def first_nonzero(x):
        return lax.reduce(x, np.int32(0), lambda a, b: jnp.where(a != 0, a, b), axes)

    x = sparse(70, 2, 701)
    (got,) = results_on(device, first_nonzero, x)
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*got.shape, -1)
    first = np.take_along_axis(rows, (rows != 0).argmax(-1, keepdims=True), -1)
    np.testing.assert_array_equal(got, first[..., 0])
