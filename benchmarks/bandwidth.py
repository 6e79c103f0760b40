#!/usr/bin/env python3
"""Measures memory-bound programs on Tenon against the machine's memory bandwidth.

Two limits are measured beside each program, with NumPy on as many threads as Tenon has: reading an
array, for reductions, and copying one, for elementwise ops. Bytes count once read and once written.
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import seconds_per_call

COLUMNS = 4096
# Each with the number of arrays that it reads, and whether it writes one.
PROGRAMS: dict[str, tuple[Callable[..., Any], int, bool]] = {
    "x + 1": (lambda x: x + 1, 1, True),
    "2 * x + y": (lambda x, y: 2 * x + y, 2, True),
    "where(x > 0, x, y)": (lambda x, y: jnp.where(x > 0, x, y), 2, True),
    "sum": (jnp.sum, 1, False),
    "max": (jnp.max, 1, False),
    "row sums": (lambda x: x.sum(1), 1, False),
    "column sums": (lambda x: x.sum(0), 1, False),
    "vdot": (jnp.vdot, 2, False),
}


def limit(x: np.ndarray, writes: bool, threads: int) -> Callable[[], object]:
    pool = ThreadPoolExecutor(threads)
    parts = np.array_split(x.view(np.int32), threads)
    if not writes:
        return lambda: list(pool.map(np.max, parts))
    copies = [part.copy() for part in parts]
    return lambda: list(pool.map(np.copyto, copies, parts))


def measure(name: str, x: np.ndarray, threads: int, rounds: int) -> tuple[float, float]:
    """Returns the program's bytes per second, and the limit's."""
    function, reads, writes = PROGRAMS[name]
    operands = [jax.device_put(x, may_alias=False) for _ in range(reads)]
    jitted = jax.jit(function)
    rivals = {
        "tenon": lambda: jitted(*operands).block_until_ready(),
        "limit": limit(x, writes, threads),
    }
    seconds = seconds_per_call(rivals, 1, rounds)
    return (
        (reads + writes) * x.nbytes / seconds["tenon"],
        (1 + writes) * x.nbytes / seconds["limit"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=256, help="of each array")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "tenon")
    threads = int(os.environ.get("TENON_THREADS", len(os.sched_getaffinity(0))))
    rows = args.mebibytes * 2**20 // (4 * COLUMNS)
    x = np.random.default_rng(0).random((rows, COLUMNS), np.float32)

    print(f"{'GB/s':20}{'Tenon':>8}{'limit':>8}{'share':>8}")
    for name in PROGRAMS:
        rate, most = measure(name, x, threads, args.rounds)
        print(f"{name:20}{rate / 1e9:8.1f}{most / 1e9:8.1f}{rate / most:8.0%}")


if __name__ == "__main__":
    main()
