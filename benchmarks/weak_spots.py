#!/usr/bin/env python3
"""Measures the single ops on which Tenon is, or on some CPUs has been, slower than XLA:CPU."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import seconds_per_call

PLATFORMS = ("tenon", "cpu")


def cases() -> dict[str, tuple[Callable[..., Any], tuple[np.ndarray, ...]]]:
    normal = np.random.default_rng(0).standard_normal
    vector = normal(1 << 22, np.float32)
    matrix = normal((2048, 2048), np.float32)
    small_integers = (20 * matrix[:512, :512]).astype(np.int8)
    return {
        "sinh": (jnp.sinh, (vector,)),
        "erf": (jax.scipy.special.erf, (vector,)),
        "asin": (jnp.arcsin, (np.tanh(vector),)),
        "FFT of 65,537": (jnp.fft.fft, (vector[:65_537].astype(np.complex64),)),
        "int8 product of 512": (
            lambda a: jnp.dot(a, a, preferred_element_type=np.int32),
            (small_integers,),
        ),
        "matrix times two columns": (jnp.dot, (matrix, matrix[:, :2])),
    }


def on(
    platform: str, fn: Callable[..., Any], arrays: tuple[np.ndarray, ...]
) -> Callable[[], object]:
    jitted, operands = jax.jit(fn), jax.device_put(arrays, jax.devices(platform)[0])
    return lambda: jitted(*operands).block_until_ready()


def main() -> None:
    jax.config.update("jax_platforms", "cpu,tenon")
    print(f"{'ms':26}{'Tenon':>10}{'XLA:CPU':>10}{'speedup':>10}")
    for name, case in cases().items():
        rivals = {platform: on(platform, *case) for platform in PLATFORMS}
        tenon, xla = seconds_per_call(rivals, calls=10, rounds=9).values()
        print(f"{name:26}{1e3 * tenon:10.2f}{1e3 * xla:10.2f}{xla / tenon:9.2f}x")


if __name__ == "__main__":
    main()
