"""FFTs of every kind of length and batch, against NumPy's in extended precision."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

# Each way to lay out the lanes, with unrolled and looped radices, convolutions and two steps.
SHAPES = [
    (3, 1),
    (9, 2),
    (19, 3),
    (11, 4),
    (1, 30),
    (13, 34),
    (9, 77),
    (8, 113),
    (9, 211),
    (8, 422),
    (2, 223),
    (1, 2 * 307),
    (9, 1280),
    (1, 1000),
    (3, 4099),
    (2, 20 * 211),
    (1, 2 * 4099),
    (1, 211 * 223),
    (1, 280, 300),
    (5, 45, 3),
    (17, 19, 2),
    (2, 400, 3),
    (2, 227, 21),
]
TYPES = [np.float32, np.float64]


def samples(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    parts = np.random.default_rng(0).standard_normal((2, *shape)).astype(dtype)
    return parts[0] + parts[1] * dtype(1) * 1j


def assert_matches(transform: Callable[[Any, Any], Any], x: np.ndarray) -> None:
    with jax.enable_x64(True):
        results = jax.jit(lambda x: transform(jnp.fft, x))(x)
    exact = transform(np.fft, x.astype(np.result_type(x, np.longdouble)))
    for got, want in zip(results, exact, strict=True):
        error = np.linalg.norm(np.asarray(got) - want) / np.linalg.norm(want)
        assert error < 4 * np.finfo(x.dtype).eps


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_complex(shape: tuple[int, ...], dtype: Any) -> None:
    axes = tuple(range(1, len(shape)))
    assert_matches(
        lambda fft, x: (fft.fftn(x, axes=axes), fft.ifftn(x, axes=axes)),
        samples(shape, dtype),
    )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
def test_real(shape: tuple[int, ...], dtype: Any) -> None:
    """The inverse gets imaginary parts at both ends, which it must ignore."""
    axes = tuple(range(1, len(shape)))
    assert_matches(
        lambda fft, x: (
            fft.rfftn(x.real, axes=axes),
            fft.irfftn(x[..., : shape[-1] // 2 + 1], shape[1:], axes),
        ),
        samples(shape, dtype),
    )


def test_cube_whose_side_has_a_factor_of_19() -> None:
    assert_matches(lambda fft, x: [fft.fftn(x)], samples((38, 38, 38), np.float32))


def test_ends_of_a_real_spectrum_are_real() -> None:
    spectrum = np.asarray(jnp.fft.rfft(samples((9, 64), np.float32).real))
    np.testing.assert_array_equal(spectrum[:, [0, -1]].imag, 0)


@pytest.mark.parametrize("length", [7, 64, 211])
def test_rows_do_not_mix(length: int) -> None:
    x = samples((9, length), np.float32).real
    spoilt = x.copy()
    spoilt[4] = np.nan
    others = np.arange(9) != 4
    got, want = (np.asarray(jnp.fft.rfft(each))[others] for each in (spoilt, x))
    np.testing.assert_array_equal(got, want)
