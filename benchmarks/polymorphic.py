#!/usr/bin/env python3
"""Measures the memory that sixteen sizes of a shape-polymorphic model with 64 MiB of weights take."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tenon

LAYERS = 16
WIDTH = 1024
SIZES = 16
# The second call makes a packed copy of the weights, and the third reads it.
CALLS = 3


def exported_model() -> bytes:
    draw = np.random.default_rng(0)
    weights = draw.standard_normal((LAYERS, WIDTH, WIDTH), np.float32) / 32

    def model(x: Any) -> Any:
        for matrix in weights:
            x = jnp.tanh(x @ matrix)
        return x

    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"b, {WIDTH}"), np.float32)
    exported = jax.export.export(jax.jit(model), platforms=["tenon"])(batch)
    return bytes(exported.mlir_module_serialized)


def resident_mib() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(program: bytes, step: int) -> None:
    start = resident_mib()
    model = tenon.Polymorphic(program)
    added, seconds = [], []
    for rows in range(1, 1 + SIZES * step, step):
        x = np.ones((rows, WIDTH), np.float32)
        before = perf_counter()
        model(x)
        seconds.append(perf_counter() - before)
        for _ in range(CALLS - 1):
            model(x)
        added.append(resident_mib() - start)
    sizes = f"1 to {rows}"
    print(
        f"{sizes:10}{added[0]:12.0f}{added[-1] - added[0]:12.0f}{1e3 * median(seconds):16.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 20])
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.read:
        measure(args.read.read_bytes(), args.steps[0])
        return
    header = f"{'rows':10}{'first, MiB':>12}{'other 15':>12}{'first call, ms':>16}"
    print(header, flush=True)
    # Each series has a new process, whose heap holds nothing that the export has freed.
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(exported_model())
        for step in args.steps:
            subprocess.run(
                [sys.executable, __file__, "--read", file.name, "--steps", str(step)],
                env={**os.environ, "TENON_CACHE": "off"},
                check=True,
            )


if __name__ == "__main__":
    main()
