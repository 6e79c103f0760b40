#!/usr/bin/env python3
"""Runs exported workloads through `tenon run`, in each format, and checks their results."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from workloads.compare import Failure, check

FORMATS = ("program.mlir", "program.mlirbc", "program.hlo")


def numbered(folder: Path, prefix: str) -> list[Path]:
    count = len(list(folder.glob(f"{prefix}[0-9]*.npy")))
    return [folder / f"{prefix}{i}.npy" for i in range(count)]


def run(command: list[str], program: Path) -> float:
    """Returns the largest relative error, or raises Failure."""
    folder = program.parent
    with tempfile.TemporaryDirectory() as out:
        arguments = [
            *command,
            str(program),
            *map(str, numbered(folder, "arg")),
            "--out",
            out,
        ]
        result = subprocess.run(arguments, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise Failure(result.stderr.strip())
        got = [np.load(path) for path in numbered(Path(out), "result")]
    want = [np.load(path) for path in numbered(folder, "expected")]
    return float(
        check(got, want, **json.loads((folder / "tolerance.json").read_text()))
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", type=Path, nargs="+", help="folders that export.py wrote"
    )
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument("--plugin", default="cpu")
    args = parser.parse_args()
    programs = [folder / name for folder in args.workloads for name in FORMATS]
    failed = 0
    for program in programs:
        try:
            outcome = f"error {run([args.tenon, 'run', '--plugin', args.plugin], program):.0e}"
        except Failure as failure:
            outcome = f"FAILED: {failure}"
            failed += 1
        print(f"{program.parent.name}/{program.name}: {outcome}", flush=True)
    print(f"{len(programs) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
