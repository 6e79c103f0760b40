#!/usr/bin/env python3
"""Looks for cliffs: times small JAX programs of seeded shapes and types on two platforms.

Every ratio is peer / subject: above 1, the subject is faster. Each seed gives other cases
of the same families. Exits with 1 if a case fails or too many are slow.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

os.environ |= {"TENON_CACHE": "off", "JAX_ENABLE_X64": "1"}

import jax
import numpy as np
from sweep_families import FAMILIES, Draw

Row = dict[str, Any]
ROUND_SECONDS = 0.02


def seconds_per_call(compiled: Any, args: Any) -> float:
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = perf_counter()
        jax.block_until_ready(compiled(*args))
        times.append(perf_counter() - start)
    return median(times)


def disagreement(got: Any, want: Any) -> str:
    """Loose on purpose: it only keeps a wrong answer from counting as a fast one."""
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        if b.dtype.kind in "biu":
            if (share := np.mean(a != b)) > 0.01:
                return f"{share:.0%} of the integers differ"
            continue
        tolerance = 0.1 if b.dtype.itemsize == 2 else 5e-3
        a, b = a.astype(complex), b.astype(complex)
        finite = np.isfinite(b)
        error = np.linalg.norm(a[finite] - b[finite]) / (
            np.linalg.norm(b[finite]) + 1e-30
        )
        if not error <= tolerance:
            return f"relative error {error:.1e}"
    return ""


def measure(fn: Any, host_args: Any, devices: list[Any], least: float) -> Row:
    sides, results, compile_s = [], [], []
    for device in devices:
        args = jax.device_put(host_args, device, may_alias=False)
        lowered = jax.jit(fn).lower(*args)
        start = perf_counter()
        compiled = lowered.compile()
        compile_s.append(perf_counter() - start)
        results.append(jax.block_until_ready(compiled(*args)))
        sides.append((compiled, args))
    if wrong := disagreement(*results):
        return {"failure": f"WRONG: {wrong}"}
    best = [np.inf, np.inf]
    for attempt in range(
        4
    ):  # A case that looks slow gets more rounds, since noise only adds.
        if attempt >= 2 and (best[1] >= least * best[0] or best[0] > 0.5):
            break
        best = [
            min(b, seconds_per_call(*side)) for b, side in zip(best, sides, strict=True)
        ]
    return {
        "ms": 1e3 * best[0],
        "peer_ms": 1e3 * best[1],
        "ratio": best[1] / best[0],
        "compile_ms": 1e3 * compile_s[0],
        "compile_ratio": compile_s[1] / compile_s[0],
    }


def describe(row: Row) -> str:
    if "failure" in row:
        return f"{row['failure']}  {row['case']}"
    return (
        f"{row['ratio']:7.2f}x {row['ms']:9.3f} {row['peer_ms']:9.3f} ms  {row['case']}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--subject", default="tenon")
    option("--peer", default="cpu")
    option("--seed", type=int, default=0)
    option("--count", type=int, default=8, help="cases for each family")
    option("--only", metavar="A,B", help="names of families")
    option("--slow", type=float, default=0.8, help="a case below this ratio is slow")
    option("--max-slow-share", type=float, default=1.0)
    option("--min-ratio", type=float, default=0.0, help="of the worst case")
    option("--min-speedup", type=float, default=0.0, help="of the geometric mean")
    option("--min-compile-speedup", type=float, default=0.0)
    option("--json", type=Path, metavar="OUT")
    args = parser.parse_args()
    jax.config.update(
        "jax_platforms", ",".join(dict.fromkeys([args.peer, args.subject]))
    )
    devices = [jax.devices(name)[0] for name in (args.subject, args.peer)]

    rows = []
    for name in args.only.split(",") if args.only else FAMILIES:
        for i in range(args.count):
            draw = Draw([args.seed, i, *name.encode()])
            fn, host_args = FAMILIES[name](draw)
            row = {"family": name, "case": f"{name}#{i} {draw.describe(host_args)}"}
            try:
                row |= measure(fn, host_args, devices, args.slow)
            except jax.errors.JaxRuntimeError as error:
                row["failure"] = f"ERROR: {str(error)[:120]}"
            rows.append(row)
            print(describe(row), flush=True)
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")

    ratios = [row["ratio"] for row in rows if "ratio" in row]
    slow = sum(ratio < args.slow for ratio in ratios)
    mean = geometric_mean(ratios)
    compile_mean = geometric_mean(
        row["compile_ratio"] for row in rows if "ratio" in row
    )
    print(
        f"{len(ratios)}/{len(rows)} right; geomean {mean:.2f}x; {slow} below {args.slow:g}x; "
        f"worst {min(ratios):.2f}x; compile geomean {compile_mean:.2f}x"
    )
    holds = slow <= args.max_slow_share * len(rows) and min(ratios) >= args.min_ratio
    holds &= mean >= args.min_speedup and compile_mean >= args.min_compile_speedup
    return 0 if holds and len(ratios) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
