#!/usr/bin/env python3
"""Finds where the two sides of each constant in core/target/tuning.h cross.

Each family of programs is timed at several sizes, once as if its size were within the
constant and once as if it were beyond. A ratio above 1 means that within is faster.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

Shape = tuple[int, ...]
Program = tuple[Callable[..., Any], list[Shape]]

TILED, REDUCTION = "strategy=tiled", "strategy=reduction"


def ode(states: int) -> Program:
    """Steps of Lorenz's 1996 system, written out scalar by scalar."""

    def slope(y: Array) -> Array:
        return jnp.stack(
            [(y[(i + 1) % states] - y[i - 2]) * y[i - 1] - y[i] for i in range(states)]
        )

    def step(_: Array, y: Array) -> Array:
        return y + 1e-4 * slope(y + 5e-5 * slope(y))

    return partial(lax.fori_loop, 0, 20_000, step), [(states,)]


def oscillators(states: int) -> Program:
    """The same kind of loop, written with whole vectors."""

    def step(_: Array, y: Array) -> Array:
        return y + 1e-4 * (y.mean() - y * y * y)

    return partial(lax.fori_loop, 0, 20_000, step), [(states,)]


def kalman(states: int, observed: int = 4) -> Program:
    def run(a: Array, h: Array) -> Any:
        a, noise = a / states, jnp.eye(states, dtype=a.dtype)

        def step(_: Array, cov: Array) -> Any:
            cov = a @ cov @ a.T + noise
            s = h @ cov @ h.T + jnp.eye(observed, dtype=a.dtype)
            gain = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(s), True), h @ cov).T
            return cov - gain @ s @ gain.T

        return lax.fori_loop(0, 500, step, noise)

    return run, [(states, states), (observed, states)]


def forces(dimensions: int) -> Program:
    def run(position: Array) -> Array:
        offset = position[None] - position[:, None]
        return jnp.sum(offset * lax.rsqrt(jnp.sum(offset**2, -1) + 1)[..., None], 1)

    return run, [(1024, dimensions)]


def row_sums(length: int) -> Program:
    return lambda x: jnp.sum(x * x, 1), [(50_000, length)]


def solves(rows: int) -> Program:
    def run(a: Array, b: Array) -> Array:
        factor = jnp.linalg.cholesky(a + a.mT + 100 * jnp.eye(rows, dtype=a.dtype))
        return jax.scipy.linalg.cho_solve((factor, True), b)

    return run, [(1000, rows, rows), (1000, rows, 1)]


def product(spec: str, **sizes: int) -> Program:
    operands = spec.split("->")[0].split(",")
    return partial(jnp.einsum, spec), [tuple(sizes[a] for a in x) for x in operands]


@dataclass
class Sweep:
    constant: str
    families: dict[str, Callable[[int], Program]]
    sizes: Iterable[int]
    # By default, the constant is set to the size and then to one less.
    sides: tuple[str, str] | None = None

    def sides_at(self, size: int) -> tuple[str, str]:
        return self.sides or (f"{self.constant}={size}", f"{self.constant}={size - 1}")


SWEEPS = [
    Sweep("max_scalar_elements", {"scalars": ode, "vectors": oscillators}, range(2, 9)),
    Sweep(
        "max_staged_bytes",
        {"vectors": oscillators, "filter": lambda n: kalman(math.isqrt(n))},
        (16, 64, 81, 128, 256, 512, 1024),
        ("max_staged_bytes=8192", "max_staged_bytes=4"),
    ),
    Sweep("max_unrolled_reduction", {"forces": forces, "rows": row_sums}, range(3, 11)),
    Sweep(
        "max_unrolled_triangle",
        {"filter": partial(kalman, 8), "batch": solves},
        (6, 8, 9, 10, 12, 16, 20, 24),
    ),
    Sweep(
        "max_strided_depth",
        {
            "batch": lambda k: product("bkm,bkn->bmn", b=2000, m=k, n=k, k=k),
            "tall": lambda k: product("km,kn->mn", m=4096, n=64, k=k),
        },
        (8, 12, 16, 17, 24, 32, 48, 64),
    ),
    Sweep(
        "min_tiled_rows",
        {
            "large": lambda m: product("mk,kn->mn", m=m, n=2048, k=2048),
            "large, transposed": lambda m: product("mk,nk->mn", m=m, n=2048, k=2048),
            "huge": lambda m: product("mk,kn->mn", m=m, n=4096, k=8192),
            "huge, transposed": lambda m: product("mk,nk->mn", m=m, n=4096, k=8192),
            "batch": lambda m: product("bmk,bkn->bmn", b=100, m=m, n=64, k=64),
            "cached": lambda m: product("mk,kn->mn", m=m, n=256, k=256),
            "cached, transposed": lambda m: product("mk,nk->mn", m=m, n=256, k=256),
        },
        (1, 2, 3, 4, 5, 6, 8),
        (TILED, REDUCTION),
    ),
    Sweep(
        "min_tiled_columns",
        {
            "large": lambda n: product("mk,kn->mn", m=2048, n=n, k=2048),
            "huge": lambda n: product("mk,kn->mn", m=8192, n=n, k=4096),
            "transposed": lambda n: product("km,kn->mn", m=2048, n=n, k=2048),
            "cached": lambda n: product("mk,kn->mn", m=256, n=n, k=256),
            "batch": lambda n: product("bmk,bkn->bmn", b=100, m=64, n=n, k=64),
            "shallow": lambda n: product("mk,kn->mn", m=20_000, n=n, k=16),
        },
        range(1, 6),
        (TILED, REDUCTION),
    ),
    Sweep(
        "min_tiled_volume",
        {
            "batch": lambda n: product("bmk,bkn->bmn", b=2000, m=n, n=n, k=n),
            "deep": lambda n: product("bmk,bkn->bmn", b=1000, m=8, n=8, k=n**3 // 64),
            "shallow": lambda n: product(
                "bmk,bkn->bmn", b=1000, m=n**3 // 256, n=32, k=8
            ),
            "transposed": lambda n: product("bmk,bnk->bmn", b=2000, m=n, n=n, k=n),
            "filter": kalman,
        },
        (10, 12, 13, 14, 16, 17, 18, 20, 24),
        (TILED, REDUCTION),
    ),
]


def bench(command: str, program: Path, tuning: str) -> dict[str, float]:
    arguments = [command, "bench", str(program), "--random", "--json", "--seconds=0.05"]
    settings = os.environ | {"TENON_CACHE": "off", "TENON_TUNING": tuning}
    return dict(json.loads(subprocess.check_output(arguments, env=settings)))


def compare(command: str, program: Program, sides: tuple[str, str], rounds: int) -> str:
    function, shapes = program
    arguments = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.mlir")
        path.write_text(jax.jit(function).lower(*arguments).as_text())
        runs = [[bench(command, path, side) for side in sides] for _ in range(rounds)]

    def ratio(key: str) -> float:
        return min(run[1][key] for run in runs) / min(run[0][key] for run in runs)

    return f"{ratio('min_seconds'):.2f} ({ratio('compile_seconds'):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constants", nargs="*", help="by default, all")
    parser.add_argument("--command", default="build/bin/tenon")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "tenon")
    for sweep in SWEEPS:
        if options.constants and sweep.constant not in options.constants:
            continue
        print(f"{sweep.constant}, as size: ratio of runs (of compilations)")
        for name, family in sweep.families.items():
            ratios = [
                f"{n}: {compare(options.command, family(n), sweep.sides_at(n), options.rounds)}"
                for n in sweep.sizes
            ]
            print(f"  {name:20}", "  ".join(ratios), flush=True)


if __name__ == "__main__":
    main()
