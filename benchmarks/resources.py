#!/usr/bin/env python3
"""Measures each workload's gain from a second thread, and its process's peak memory."""

import argparse
import os
import resource
import runpy
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

import jax
import numpy as np

PROGRAMS = Path(__file__).parent / "workloads" / "programs.py"
WORKLOADS = runpy.run_path(str(PROGRAMS))["WORKLOADS"]
RIVALS = (
    {"JAX_PLATFORMS": "tenon", "TENON_THREADS": "1"},
    {"JAX_PLATFORMS": "tenon", "TENON_THREADS": "2"},
    {"JAX_PLATFORMS": "cpu"},
)


def serve(name: str) -> None:
    """For each line read, runs the workload and writes its seconds and the peak MiB so far."""
    workload = WORKLOADS[name]
    function, host_args = workload.build("cpu")
    jitted = jax.jit(function, donate_argnums=(0,) if workload.donate else ())
    args = jax.device_put(jax.tree.map(np.array, list(host_args)), may_alias=False)
    for _ in sys.stdin:
        start = perf_counter()
        results = jax.block_until_ready(jitted(*args))
        seconds = perf_counter() - start
        if workload.donate:
            args[0] = results[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(seconds, peak, flush=True)


def run_once(server: subprocess.Popen[str]) -> tuple[float, float]:
    assert server.stdin and server.stdout
    print(file=server.stdin, flush=True)
    seconds, peak = map(float, server.stdout.readline().split())
    return seconds, peak


def measure(name: str, rounds: int) -> str:
    """The rivals take turns, so that a drift in the machine's speed affects all alike."""
    servers = [
        subprocess.Popen(
            [sys.executable, __file__, "--serve", name],
            env={**os.environ, "TENON_CACHE": "off", **rival},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rival in RIVALS
    ]
    runs = [[run_once(server) for server in servers] for _ in range(1 + rounds)][1:]
    for server in servers:
        server.communicate()
    gain = median(one[0] / two[0] for one, two, _ in runs)
    return f"{gain:12.2f}{runs[-1][1][1]:12.0f}{runs[-1][2][1]:12.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve)
    print(f"{'workload':20}{'2 threads':>12}{'peak MiB':>12}{'XLA:CPU':>12}")
    for name in args.names:
        print(f"{name:20}{measure(name, args.rounds)}", flush=True)


if __name__ == "__main__":
    main()
