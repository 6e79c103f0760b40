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
SECONDS_PER_TURN = 0.1
Server = subprocess.Popen[str]


def serve(name: str) -> None:
    """For each line read, takes a turn and writes its median run and the peak MiB so far."""
    workload = WORKLOADS[name]
    function, host_args = workload.build("cpu")
    jitted = jax.jit(function, donate_argnums=(0,) if workload.donate else ())
    args = jax.device_put(jax.tree.map(np.array, list(host_args)), may_alias=False)
    for _ in sys.stdin:
        times: list[float] = []
        while sum(times) < SECONDS_PER_TURN:
            began = perf_counter()
            results = jax.block_until_ready(jitted(*args))
            times.append(perf_counter() - began)
            if workload.donate:
                args[0] = results[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(median(times), peak, flush=True)


def start(name: str, **variables: str) -> Server:
    return subprocess.Popen(
        [sys.executable, __file__, "--serve", name],
        env={**os.environ, "TENON_CACHE": "off", **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turn(*servers: Server) -> tuple[float, float]:
    """Returns the mean seconds and peak MiB of servers that run at once."""
    for server in servers:
        print(file=server.stdin, flush=True)
    lines = [server.stdout.readline().split() for server in servers if server.stdout]
    seconds, peak = np.array(lines, float).mean(0)
    return seconds, peak


def measure(name: str, rounds: int) -> str:
    """The rivals take turns, so that a drift in the machine's speed affects all alike.

    Two processes of one thread show what the machine has to give: a virtual machine's two
    processors may at times be one core.
    """
    one, twin, two = (
        start(name, JAX_PLATFORMS="tenon", TENON_THREADS=n) for n in "112"
    )
    xla = start(name, JAX_PLATFORMS="cpu")
    turns = (one,), (two,), (one, twin), (xla,)
    runs = [[take_turn(*turn) for turn in turns] for _ in range(1 + rounds)][1:]
    for server in one, twin, two, xla:
        server.communicate()
    threads = median(run[0][0] / run[1][0] for run in runs)
    processes = median(2 * run[0][0] / run[2][0] for run in runs)
    return (
        f"{threads:12.2f}{processes:12.2f}{runs[-1][1][1]:12.0f}{runs[-1][3][1]:12.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve)
    columns = "2 threads", "2 processes", "peak MiB", "XLA:CPU"
    print(f"{'workload':20}" + "".join(f"{column:>12}" for column in columns))
    for name in args.names:
        print(f"{name:20}{measure(name, args.rounds)}", flush=True)


if __name__ == "__main__":
    main()
