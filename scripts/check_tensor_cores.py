#!/usr/bin/env python3
"""Checks that large products, convolutions and attention assemble to tensor-core code.

The libraries are off. Each program must have a tensor-core kernel for each of its products,
no kernel may spill, and attention must need under a quarter of its scores' size in temporaries.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from check_ptx import KERNEL_REPORT, run
from jax import lax

POSITIONS = 8192
HEADS = 8


@dataclass
class Program:
    name: str
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    dtypes: list[Any]
    products: int  # The least number of kernels that must use tensor cores.
    scores: int = 0  # Their bytes, if it is an attention.


def with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    def both(*args: Any) -> Any:
        result, pull_back = jax.vjp(function, *args)
        return result, pull_back(result)

    return both


def total_type(x: Any) -> Any:
    return jnp.int32 if x.dtype == jnp.int8 else x.dtype


def dense(x: Any, weights: Any) -> Any:
    return jax.nn.relu(jnp.matmul(x, weights, preferred_element_type=total_type(x)))


def quantised(x: Any, weights: Any, scales: Any) -> Any:
    return x @ (weights.astype(x.dtype) * scales)


def convolve(x: Any, kernel: Any) -> Any:
    return lax.conv_general_dilated(
        *(x, kernel, (1, 1), "SAME"),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        preferred_element_type=total_type(x),
    )


def attend(q: Any, k: Any, v: Any) -> Any:
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def programs() -> Iterator[Program]:
    matrices: list[tuple[int, ...]] = [(4096, 2048), (2048, 3072)]
    images: list[tuple[int, ...]] = [(128, 28, 28, 128), (3, 3, 128, 256)]
    for name in "float16", "bfloat16", "float32":
        dtype = jnp.dtype(name)
        yield Program(f"dense {name}", with_gradients(dense), matrices, [dtype] * 2, 3)
        yield Program(
            f"odd {name}", dense, [(3001, 1999), (1999, 2503)], [dtype] * 2, 1
        )
        yield Program(f"conv {name}", with_gradients(convolve), images, [dtype] * 2, 3)
        for depth in 64, 128:
            heads: list[tuple[int, ...]] = [(1, POSITIONS, HEADS, depth)] * 3
            scores = HEADS * POSITIONS**2 * dtype.itemsize
            label = f"attention {name} {depth}"
            yield Program(label, attend, heads, [dtype] * 3, 3, scores)
            both = with_gradients(attend)
            yield Program(f"{label} gradient", both, heads, [dtype] * 3, 7, scores)
    yield Program("dense int8", dense, matrices, [jnp.int8] * 2, 1)
    yield Program("conv int8", convolve, images, [jnp.int8] * 2, 1)
    dtypes = [jnp.bfloat16, jnp.int8, jnp.bfloat16]
    yield Program("quantised", quantised, [*matrices, (3072,)], dtypes, 1)


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def check(program: Program, target: str, folder: Path, args: Any) -> bool:
    source, ptx, cubin = folder / "program.mlir", folder / "code.ptx", folder / "cubin"
    traced = jax.jit(program.function).trace(
        *map(jax.ShapeDtypeStruct, program.shapes, program.dtypes)
    )
    source.write_text(traced.lower(lowering_platforms=("tenon",)).as_text())
    options = [
        "--plugin",
        "cuda",
        "--target",
        target,
        "--allow-tf32",
        "--dump",
        str(folder),
    ]
    report = json.loads(output_of(args.tenon, "explain", source, "--json", *options))
    kernels = KERNEL_REPORT.findall(
        run(args.ptxas, "-v", "-arch", target, ptx, "-o", cubin)
    )
    functions = output_of(args.nvdisasm, "-c", cubin).split("\n.text.")
    on_units = sum(bool(re.search(r"\b[HI]MMA\.", code)) for code in functions)
    spills = sum(frame != "0" for _, frame, _ in kernels)
    share = report["temporary_bytes"] / program.scores if program.scores else 0
    passed = on_units >= program.products and spills == 0 and share < 1 / 4
    print(
        f"{program.name} {target}: {on_units} of {len(kernels)} kernels on tensor cores,",
        f"{spills} spill, up to {max(int(count) for *_, count in kernels)} registers"
        + (f", temporaries {share:.1%} of the scores" if program.scores else "")
        + ("" if passed else "  FAILED"),
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument(
        "--ptxas", default=shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas"
    )
    parser.add_argument("--nvdisasm", default="nvdisasm")
    parser.add_argument("--targets", default="sm_80,sm_90")
    parser.add_argument("--filter", default="", help="text in the programs' names")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the last dump")
    args = parser.parse_args()
    os.environ.update(TENON_CUBLASLT="off", TENON_CUDNN="off")
    with tempfile.TemporaryDirectory() as scratch:
        passed = [
            check(program, target, args.keep or Path(scratch), args)
            for program in programs()
            for target in args.targets.split(",")
            if args.filter in program.name
        ]
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
