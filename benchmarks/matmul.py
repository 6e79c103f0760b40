#!/usr/bin/env python3
"""Measures square matrix products, in GFLOP/s, on Tenon, NumPy's BLAS and XLA:CPU."""

import argparse
import os
import time
import timeit
from collections.abc import Callable
from itertools import product
from statistics import median
from typing import Any

import jax
import numpy as np

SECONDS_PER_TURN = 0.15
# OpenBLAS's threads spin for about 0.1 s after a product, taking processors from a rival.
SETTLE_SECONDS = 0.15
# T marks an operand that is transposed.
FORMS: dict[str, Callable[[Any, Any], Any]] = {
    "NN": lambda a, b: a @ b,
    "TN": lambda a, b: a.T @ b,
    "NT": lambda a, b: a @ b.T,
}


def on_jax(
    platform: str, form: str, a: np.ndarray, b: np.ndarray
) -> Callable[[], object]:
    operands = jax.device_put((a, b), jax.devices(platform)[0])
    jitted = jax.jit(FORMS[form])
    want = FORMS[form](a, b)
    error = np.linalg.norm(np.asarray(jitted(*operands)) - want) / np.linalg.norm(want)
    if not error < 100 * np.finfo(a.dtype).eps:
        raise SystemExit(f"{platform} differs from NumPy by {error:.1e}")
    return lambda: jitted(*operands).block_until_ready()


def take_turn(call: Callable[[], object]) -> list[float]:
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN:
        times.append(timeit.timeit(call, number=1))
    return times


def measure(size: int, dtype: str, form: str, rounds: int) -> np.ndarray:
    """Returns, for each round of short turns, each rival's rate over its median call."""
    a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype(dtype)
    rivals = (
        on_jax("tenon", form, a, b),
        on_jax("cpu", form, a, b),
        lambda: FORMS[form](a, b),
    )
    seconds = []
    for _ in range(rounds):
        time.sleep(SETTLE_SECONDS)
        seconds.append([median(take_turn(call)) for call in rivals])
    return np.asarray(2e-9 * size**3 / np.array(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[256, 511, 1024, 1501, 2048]
    )
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    os.environ["TENON_CACHE"] = "off"
    jax.config.update("jax_platforms", "cpu,tenon")
    jax.config.update("jax_enable_x64", True)

    print(f"{'':18}{'Tenon':>10}{'XLA:CPU':>10}{'NumPy':>10}{'of best':>10}")
    for dtype, size, form in product(("float32", "float64"), args.sizes, args.forms):
        rates = measure(size, dtype, form, args.rounds)
        tenon, xla, numpy = np.median(rates, 0)
        # Ratios are taken within a round, since the machine's speed drifts between rounds.
        share = np.median(rates[:, :1] / rates[:, 1:], 0).min()
        print(
            f"{dtype:8}{size:6}{form:>4}{tenon:10.1f}{xla:10.1f}{numpy:10.1f}{share:10.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
