"""Depthwise convolutions, and runs of layers that go band by band."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RNG = np.random.default_rng(0)


def small_integers(*shape):
    return RNG.integers(-2, 3, shape).astype(np.float32)


def convolve(x, w, stride=1, padding="SAME", dilation=1, layout="NHWC"):
    groups = x.shape[layout.index("C")] // w.shape[2]
    return lax.conv_general_dilated(
        x,
        w,
        (stride, stride),
        padding,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=(layout, "HWIO", layout),
        feature_group_count=groups,
    )


@pytest.mark.parametrize("stride, dilation", [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("taps", [(3, 3), (7, 7), (2, 1)])
@pytest.mark.parametrize("shape", [(2, 17, 23, 37), (1, 14, 300, 8), (3, 13, 13, 64)])
def test_depthwise_convolutions_are_exact(shape, taps, stride, dilation):
    x, w = small_integers(*shape), small_integers(*taps, 1, shape[-1])
    margins = [(2, 1), (1, 3)]
    spans = [(size - 1) * dilation + 1 for size in taps]
    padded = np.pad(x, [(0, 0), *margins, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (1, 2))
    windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    want = np.einsum("nhwcij,ijc->nhwc", windows, w[:, :, 0])
    layer = lambda x, w, total: total + convolve(x, w, stride, margins, dilation)
    for donated in ((), (2,)):
        got = jax.jit(layer, donate_argnums=donated)(x, w, jnp.array(want))
        np.testing.assert_array_equal(got, 2 * want)


def inverted_block(x, weights, stride, layout, between=lambda y: y):
    expand, bias, depthwise, project = weights
    bias = bias if layout == "NHWC" else bias[:, None, None]
    y = between(jax.nn.relu6(convolve(x, expand, layout=layout) + bias))
    y = convolve(y, depthwise, stride, layout=layout) + bias
    y = convolve(between(y * jnp.clip(y, 0, 1)), project, layout=layout)
    return x + y if stride == 1 else y


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("stride, taps", [(1, 3), (2, 3), (2, 5)])
@pytest.mark.parametrize("size", [(1, 128, 60), (2, 101, 47), (32, 12, 12)])
def test_bands_change_no_result_and_spare_the_wide_arrays(size, stride, taps, layout):
    x = small_integers(*size, 8).transpose(["NHWC".index(axis) for axis in layout])
    shapes = [(1, 1, 8, 96), (96,), (taps, taps, 1, 96), (1, 1, 96, 8)]
    weights = [small_integers(*shape) for shape in shapes]
    banded, whole = (
        jax.jit(lambda x, w, f=f: inverted_block(x, w, stride, layout, f))
        .lower(x, weights)
        .compile()
        for f in (lambda y: y, lax.optimization_barrier)
    )
    np.testing.assert_array_equal(banded(x, weights), whole(x, weights))
    sizes = [each.memory_analysis().temp_size_in_bytes for each in (banded, whole)]
    assert layout == "NCHW" or sizes[0] < sizes[1]


def test_layers_whose_results_are_used_again_stay_whole():
    x = small_integers(1, 100, 100, 8)
    expand, depthwise = small_integers(1, 1, 8, 64), small_integers(3, 3, 1, 64)

    def layers(x):
        y = jax.nn.relu(convolve(x, expand))
        return y, convolve(y, depthwise) + y

    for got, want in zip(jax.jit(layers)(x), layers(x), strict=True):
        np.testing.assert_array_equal(got, want)
