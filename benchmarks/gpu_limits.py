#!/usr/bin/env python3
"""Measures how near the CUDA plugin comes to a GPU's limits.

The limit of a memory-bound kernel is the bandwidth of XLA's copy, counting bytes read
and written. That of a large bf16 product is XLA's speed, which is cuBLAS's. Exits
with 1 if a result is wrong or below its minimum.
"""

import argparse
import functools
import os
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from timing import seconds_per_call

Function = Callable[..., jax.Array]

# Calls queue up behind each other, so that the wait for the last one counts for little.
CALLS_PER_WAIT = 10
MEMORY_BOUND: dict[str, Function] = {
    "copy": jnp.copy,
    "elementwise": lambda x: jnp.maximum(2 * x + 1, 0),
    "row sums": lambda x: x.sum(1),
    "column sums": lambda x: x.sum(0),
    "softmax": jax.nn.softmax,
    "transpose": jnp.transpose,
}


def call_and_wait(function: Function, operands: list[jax.Array]) -> None:
    for _ in range(CALLS_PER_WAIT):
        result = function(*operands)
    result.block_until_ready()


def measure(
    function: Function, operands: list[np.ndarray], tol: float, args: argparse.Namespace
) -> list[float]:
    """Returns Tenon's seconds per call and the peer's, if their results agree."""
    jitted = jax.jit(function)
    rivals, results = {}, []
    for platform in ("tenon", args.peer):
        placed = jax.device_put(operands, jax.devices(platform)[0])
        results.append(np.asarray(jitted(*placed), np.float32))
        rivals[platform] = functools.partial(call_and_wait, jitted, placed)
    got, want = results
    error = np.abs(got - want).max() / np.abs(want).max()
    if not error <= tol:
        raise SystemExit(f"Tenon differs from {args.peer} by {error:.1e}")
    times = seconds_per_call(rivals, 1, args.rounds)
    return [seconds / CALLS_PER_WAIT for seconds in times.values()]


def report(name: str, rates: list[float], limit: float, minimum: float) -> bool:
    share = rates[0] / limit
    below = f"  below {minimum:.0%}" if share < minimum else ""
    print(f"{name:14}{rates[0]:12.1f}{rates[1]:12.1f}{share:10.0%}{below}", flush=True)
    return share >= minimum


def check_bandwidth(args: argparse.Namespace) -> bool:
    print(f"{'GB/s':14}{'Tenon':>12}{args.peer:>12}{'of copy':>10}")
    x = np.random.default_rng(0).standard_normal((args.rows, args.columns), np.float32)
    rates, passed = {}, True
    for name, function in MEMORY_BOUND.items():
        moved = x.nbytes + jax.eval_shape(function, x).size * x.itemsize
        rates[name] = [1e-9 * moved / s for s in measure(function, [x], 1e-4, args)]
        passed &= report(name, rates[name], rates["copy"][1], args.min_copy)
    return passed


def check_product(args: argparse.Namespace) -> bool:
    print(f"{'GFLOP/s':14}{'Tenon':>12}{args.peer:>12}{'of peer':>10}")
    both = np.random.default_rng(0).standard_normal((2, args.side, args.side))
    times = measure(jnp.matmul, list(both.astype(jnp.bfloat16)), 1e-2, args)
    rates = [2e-9 * args.side**3 / seconds for seconds in times]
    return report("bf16 product", rates, rates[1], args.min_product)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--peer", default="cuda")
    option("--rows", type=int, default=65536, help="of the memory-bound kernels' input")
    option("--columns", type=int, default=4096)
    option("--side", type=int, default=8192, help="of the product's matrices")
    option("--rounds", type=int, default=9)
    option("--min-copy", type=float, default=0.8, metavar="SHARE")
    option("--min-product", type=float, default=0.9, metavar="SHARE")
    args = parser.parse_args()
    # XLA would otherwise take most of the memory that the two have to share.
    os.environ.update(TENON_PLUGIN="cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    jax.config.update("jax_platforms", f"{args.peer},tenon")

    print(jax.devices("tenon")[0].device_kind)
    return 0 if check_bandwidth(args) & check_product(args) else 1


if __name__ == "__main__":
    sys.exit(main())
