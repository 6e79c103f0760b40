#!/usr/bin/env python3
"""Measures an all-reduce between CPU devices on Tenon and on XLA:CPU."""

import argparse
import os
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from timing import seconds_per_call

PLATFORMS = ("tenon", "cpu")
# The bytes on each device, and the calls in a round.
SIZES = {"4 KiB": (4 << 10, 500), "16 MiB": (16 << 20, 10)}


def all_reduce(platform: str, size: int) -> Callable[[], object]:
    devices = jax.devices(platform)
    mesh, spec = Mesh(np.array(devices), ("i",)), PartitionSpec("i")
    rows = np.random.default_rng(0).random((len(devices), size // 4), np.float32)
    x = jax.device_put(rows, NamedSharding(mesh, spec))
    total = jax.jit(
        jax.shard_map(
            lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=spec, out_specs=spec
        )
    )
    np.testing.assert_allclose(np.asarray(total(x))[-1], rows.sum(0), rtol=1e-5)
    return lambda: total(x).block_until_ready()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    os.environ["TENON_CPU_DEVICES"] = str(args.devices)
    jax.config.update("jax_num_cpu_devices", args.devices)
    jax.config.update("jax_platforms", "cpu,tenon")

    print(f"{'jax ' + jax.__version__:14}{'Tenon µs':>10}{'XLA µs':>10}{'speedup':>10}")
    for name, (size, calls) in SIZES.items():
        rivals = {platform: all_reduce(platform, size) for platform in PLATFORMS}
        tenon, xla = seconds_per_call(rivals, calls, args.rounds).values()
        print(f"{name:14}{1e6 * tenon:10.1f}{1e6 * xla:10.1f}{xla / tenon:9.2f}x")


if __name__ == "__main__":
    main()
