#!/usr/bin/env python3
"""Builds exported workloads into C programs with `tenon aot` and `cc`, checks their
results, and times them in turn with the JIT."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from check_exported import numbered
from workloads.compare import Failure, check

DRIVER = Path(__file__).with_name("aot_driver.c").resolve()
MAX_RATIO = 1.1


def output_of(*command: object, cwd: Path | None = None) -> str:
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise Failure(result.stderr.strip() or f"{command[0]}: {result.returncode}")
    return result.stdout


def check_results(folder: Path, work: Path) -> float:
    want = [np.load(path) for path in numbered(folder, "expected")]
    got = [
        np.fromfile(work / f"result{i}.bin", like.dtype).reshape(like.shape)
        for i, like in enumerate(want)
    ]
    tolerance = json.loads((folder / "tolerance.json").read_text())
    return float(check(got, want, **tolerance))


def measure(folder: Path, work: Path, args: argparse.Namespace) -> tuple[str, bool]:
    """Returns a row of the table, and whether the speed is near enough."""
    program = (folder / "program.mlirbc", "--plugin", "cpu", "--threads", args.threads)
    arguments = numbered(folder, "arg")
    for i, path in enumerate(arguments):
        np.load(path).tofile(work / f"arg{i}.bin")
    output_of(args.tenon, "aot", *program, "--name", "model", "--out", work)
    link = ("-L.", "-lmodel", "-lm", "-pthread")
    output_of("cc", "-O2", "-I.", DRIVER, *link, "-o", "driver", cwd=work)

    def aot(seconds: float = args.seconds) -> float:
        return float(output_of(work / "driver", args.threads, seconds, cwd=work))

    def jit() -> float:
        options = ("--json", "--seconds", args.seconds)
        report = output_of(args.tenon, "bench", *program, *arguments, *options)
        return float(json.loads(report)["median_seconds"])

    aot(0)
    kilobytes = (work / "driver").stat().st_size / 1000
    row = f"{check_results(folder, work):7.0e} {kilobytes:8.0f}"
    if args.rounds == 0:
        return row, True
    times: dict[object, list[float]] = {jit: [], aot: []}
    for i in range(args.rounds):
        for side in (aot, jit) if i % 2 else (jit, aot):  # Cancels a steady drift.
            times[side].append(1e3 * side())
    ratio = median(a / j for a, j in zip(times[aot], times[jit], strict=True))
    row += f" {median(times[jit]):9.3f} {median(times[aot]):9.3f} {ratio:7.2f}"
    return row, ratio <= MAX_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", type=Path, nargs="+", help="folders that export.py wrote"
    )
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=6, help="0 only checks results")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each side")
    args = parser.parse_args()
    print(f"{'':24} {'error':>7} {'KB':>8} {'JIT ms':>9} {'AOT ms':>9} {'AOT/JIT':>7}")
    failed = False
    for folder in args.workloads:
        with tempfile.TemporaryDirectory() as work:
            try:
                row, is_good = measure(folder, Path(work), args)
            except Failure as failure:
                row, is_good = f"FAILED: {failure}", False
        print(f"{folder.name:24} {row}", flush=True)
        failed |= not is_good
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
