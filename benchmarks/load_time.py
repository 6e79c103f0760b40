#!/usr/bin/env python3
"""Measures how much sooner a new process has a workload from disk than by compiling it."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import jax
import tenon
from workloads.programs import WORKLOADS

# For each way to an executable: what the process that measures does, and whether Tenon's cache is on.
WAYS = {
    "C API, compiling": ("api", False),
    "C API, from the cache": ("api", True),
    "C API, saved": ("saved", False),
    "JAX, compiling": ("jax", False),
    "JAX, from the cache": ("jax", True),
}


def lower(name: str) -> jax.stages.Lowered:
    jax.config.update("jax_enable_x64", WORKLOADS[name].x64)
    fn, arguments = WORKLOADS[name].build()
    return jax.jit(fn).lower(*arguments)


def measure(way: str, name: str, folder: Path) -> float:
    """Times reading the program, and all else from there to an executable."""
    action: Callable[[], object]
    if way == "jax":
        action = lower(name).compile
    elif way == "saved":
        action = partial(tenon.Client().load, folder / "saved")
    else:
        action = partial(tenon.Client().compile, folder / "program")
    start = perf_counter()
    action()
    return perf_counter() - start


def in_new_process(way: str, cached: bool, name: str, folder: Path) -> float:
    words = [sys.executable, __file__, name, "--child", way, str(folder)]
    cache = {"TENON_CACHE": str(folder) if cached else "off"}
    return float(subprocess.check_output(words, env=os.environ | cache))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "name", nargs="?", choices=WORKLOADS, default="transformer_train"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "tenon")
    if args.child:
        print(measure(args.child[0], args.name, Path(args.child[1])))
        return

    os.environ["TENON_CACHE"] = "off"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "program").write_text(lower(args.name).as_text())
        tenon.compile(folder / "program", save=folder / "saved")
        for way, cached in WAYS.values():
            if cached:
                in_new_process(way, cached, args.name, folder)
        rounds = [
            [in_new_process(*how, args.name, folder) for how in WAYS.values()]
            for _ in range(args.rounds)
        ]
    for label, seconds in zip(
        WAYS, map(median, zip(*rounds, strict=True)), strict=True
    ):
        if label.endswith("compiling"):
            compiling = seconds
        print(f"{label:24}{1e3 * seconds:8.1f} ms{compiling / seconds:8.1f}x")


if __name__ == "__main__":
    main()
