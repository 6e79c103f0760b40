#!/usr/bin/env python3
"""Measures how the time and memory of `tenon compile` grow, from a tenth of each size to all."""

import argparse
import os
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

ROW = "tensor<64xf32>"
MATRIX = "tensor<16x16xf32>"
SCALAR = "tensor<f32>"
Lines = Iterator[str]


def chain(ops: int) -> Lines:
    yield f"func.func @main(%v0: {ROW}, %y: {ROW}) -> {ROW} {{"
    for i in range(ops):
        name = ("add", "multiply", "subtract", "maximum")[i % 4]
        yield f"%v{i + 1} = stablehlo.{name} %v{i}, %y : {ROW}"
    yield f"return %v{ops} : {ROW} }}"


def tangle(ops: int) -> Lines:
    """Each op also reads some earlier value, so that many are alive at once."""
    draw = random.Random(0)
    yield f"func.func @main(%v0: {ROW}) -> {ROW} {{"
    for i in range(ops):
        name = draw.choice(["add", "multiply", "subtract"])
        yield f"%v{i + 1} = stablehlo.{name} %v{i}, %v{draw.randint(0, i)} : {ROW}"
    yield f"return %v{ops} : {ROW} }}"


def layers(ops: int) -> Lines:
    yield f"func.func @main(%v0: {MATRIX}, %w: {MATRIX}) -> {MATRIX} {{"
    yield f"%zero = stablehlo.constant dense<0.0> : {SCALAR}"
    for i in range(ops // 5):
        yield f"""
          %a{i} = stablehlo.dot %v{i}, %w : ({MATRIX}, {MATRIX}) -> {MATRIX}
          %b{i} = stablehlo.tanh %a{i} : {MATRIX}
          %c{i} = stablehlo.reduce(%b{i} init: %zero) applies stablehlo.add
            across dimensions = [1] : ({MATRIX}, {SCALAR}) -> tensor<16xf32>
          %d{i} = stablehlo.broadcast_in_dim %c{i}, dims = [0] : (tensor<16xf32>) -> {MATRIX}
          %v{i + 1} = stablehlo.subtract %b{i}, %d{i} : {MATRIX}"""
    yield f"return %v{ops // 5} : {MATRIX} }}"


def parameters(count: int) -> Lines:
    names = ", ".join(f"%p{i}: {ROW}" for i in range(count))
    types = ", ".join([ROW] * count)
    yield f"func.func @main({names}) -> ({types}) {{"
    for i in range(count):
        yield f"%r{i} = stablehlo.add %p{i}, %p{(i + 1) % count} : {ROW}"
    yield f"return {', '.join(f'%r{i}' for i in range(count))} : {types} }}"


def constants(megabytes: int) -> Lines:
    """One constant for each megabyte, in hexadecimal as MLIR prints them."""
    draw = random.Random(0)
    array = "tensor<250000xi32>"
    yield f"func.func @main(%v0: {array}) -> {array} {{"
    for i in range(megabytes):
        digits = draw.randbytes(10**6).hex()
        yield f'%c{i} = stablehlo.constant dense<"0x{digits}"> : {array}'
        yield f"%v{i + 1} = stablehlo.{('add', 'xor')[i % 2]} %v{i}, %c{i} : {array}"
    yield f"return %v{megabytes} : {array} }}"


PROGRAMS: dict[Callable[[int], Lines], int] = {
    chain: 100_000,
    tangle: 100_000,
    layers: 100_000,
    parameters: 5_000,
    constants: 1_000,
}


def cost(command: Path, program: str) -> tuple[float, float]:
    """Returns the processor seconds and the peak MiB of reading and compiling."""
    process = subprocess.Popen(
        [command, "compile", program],
        env={**os.environ, "TENON_CACHE": "off"},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit("tenon compile failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def least_cost(command: Path, lines: Lines, rounds: int) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        file.writelines(line + "\n" for line in lines)
        file.flush()
        return min(cost(command, file.name) for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("build/bin/tenon"))
    parser.add_argument(
        "--rounds", type=int, default=3, help="of which the best counts"
    )
    names = [program.__name__ for program in PROGRAMS]
    parser.add_argument("--programs", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    print(f"{'':12}{'size':>8}{'seconds':>10}{'MiB':>8}{'ratio':>8}")
    for program, largest in PROGRAMS.items():
        if program.__name__ not in args.programs:
            continue
        earlier = None
        for size in largest // 10, largest:
            seconds, peak = least_cost(args.command, program(size), args.rounds)
            ratio = f"{seconds / earlier:8.1f}" if earlier else ""
            row = f"{program.__name__:12}{size:8}{seconds:10.2f}{peak:8.0f}{ratio}"
            print(row, flush=True)
            earlier = seconds


if __name__ == "__main__":
    main()
