#!/usr/bin/env python3
"""Compares the roofline estimates of `tenon explain` with measured times, on exported workloads."""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import geometric_mean

import tenon


def explain(folder: Path) -> list[dict[str, float]]:
    arguments = sorted(folder.glob("arg*.npy"), key=lambda path: int(path.stem[3:]))
    command = tenon.prefix() / "bin" / "tenon"
    line: list[str | Path] = [
        command,
        "explain",
        "--measure",
        "--json",
        folder / "program.mlirbc",
        *arguments,
    ]
    kernels: list[dict[str, float]] = json.loads(subprocess.check_output(line))[
        "kernels"
    ]
    return kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, help="from workloads/export.py"
    )
    ratios = []
    print(f"{'ms':20}{'estimate':>10}{'measured':>10}{'ratio':>10}")
    for folder in parser.parse_args().folders:
        kernels = explain(folder)
        estimate, measured = (
            1e3 * sum(kernel[key] for kernel in kernels)
            for key in ("estimated_seconds", "measured_seconds")
        )
        ratios.append(measured / estimate)
        print(f"{folder.name:20}{estimate:10.2f}{measured:10.2f}{ratios[-1]:10.1f}")
    print(f"{'geometric mean':40}{geometric_mean(ratios):10.1f}")


if __name__ == "__main__":
    main()
