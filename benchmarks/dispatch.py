#!/usr/bin/env python3
"""Measures what a cached, trivial `jit` call costs on Tenon and on XLA:CPU."""

import argparse
from collections.abc import Callable

import jax
import numpy as np
from timing import seconds_per_call

PLATFORMS = ("tenon", "cpu")


def cases(platform: str) -> dict[str, Callable[[], object]]:
    device = jax.devices(platform)[0]
    host = np.ones(4, np.float32)
    x = jax.device_put(host, device)
    many = [jax.device_put(host + i, device) for i in range(32)]
    add = jax.jit(lambda x: x + 1)
    add_each = jax.jit(lambda xs: [x + 1 for x in xs])
    add_two = jax.jit(lambda x, y: x + y)
    return {
        "x + 1": lambda: add(x),
        "x + 1, then wait": lambda: add(x).block_until_ready(),
        "x + 1, then to NumPy": lambda: np.asarray(add(x)),
        "x + a NumPy array": lambda: add_two(x, host),
        "32 arguments and results": lambda: add_each(many),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000, help="in each round")
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu,tenon")

    calls = {platform: cases(platform) for platform in PLATFORMS}
    print(f"{'jax ' + jax.__version__:26}{'Tenon µs':>10}{'XLA µs':>10}{'speedup':>10}")
    for name in calls["tenon"]:
        rivals = {platform: calls[platform][name] for platform in PLATFORMS}
        tenon, xla = seconds_per_call(rivals, args.calls, args.rounds).values()
        print(f"{name:26}{1e6 * tenon:10.1f}{1e6 * xla:10.1f}{xla / tenon:9.2f}x")


if __name__ == "__main__":
    main()
