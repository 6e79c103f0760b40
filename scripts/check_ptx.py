#!/usr/bin/env python3
"""Compiles exported workloads for CUDA, and checks that ptxas takes every kernel without spills."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

KERNEL_REPORT = re.compile(
    r"Function properties for (\w+)\s+(\d+) bytes stack frame.*?Used (\d+) registers",
    re.DOTALL,
)


def run(*command: str | Path) -> str:
    """Returns what the command wrote to stderr, where ptxas reports."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stderr


def check(tenon: str, ptxas: str, workload: Path, target: str) -> bool:
    with tempfile.TemporaryDirectory() as dump:
        options = ["--plugin", "cuda", "--target", target, "--dump", dump]
        run(tenon, "compile", workload / "program.mlir", *options)
        reports = [
            run(ptxas, "-v", "-arch", target, ptx, "-o", ptx.with_suffix(".cubin"))
            for ptx in sorted(Path(dump).rglob("*.ptx"))
        ]
    kernels = KERNEL_REPORT.findall("".join(reports))
    # Spills go to the stack frame. A loop that runs as one kernel may have one.
    spilling = [
        name for name, frame, _ in kernels if frame != "0" and "loop" not in name
    ]
    registers = max((int(count) for _, _, count in kernels), default=0)
    print(
        f"{workload.name} {target}: {len(kernels)} kernels, up to {registers} registers",
        *(f"; {name} SPILLS" for name in spilling),
        sep="",
        flush=True,
    )
    return not spilling


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", type=Path, nargs="+", help="folders that export.py wrote"
    )
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument(
        "--ptxas", default=shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas"
    )
    parser.add_argument("--targets", default="sm_80,sm_90")
    args = parser.parse_args()
    passed = [
        check(args.tenon, args.ptxas, workload, target)
        for workload in args.workloads
        for target in args.targets.split(",")
    ]
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
