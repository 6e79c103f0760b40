#!/usr/bin/env python3
"""Checks that ptxas merges no integer minimum or maximum with another instruction.

Several of its versions get such merges wrong, and the CUDA plugin guards against all of
them. This compiles random chains of integer ops and reads the assembled code.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MERGED = re.compile(r"\bU?(?:VIMNMX3|VIADDMNMX|VIMNMX\S*\.RELU)\b.*;")
GUARD = re.compile(r"lop3\.b32 (%\w+), \1, 0, 0, 0xf0;")
TYPES = ("i8", "i16", "i32", "i32", "ui16", "ui32", "i64")
CHAINS = 200
SIZE = 64
# Each makes %r from %x, %y and the constant %k, which have the type !t.
LINKS = (
    "%r = stablehlo.maximum %x, %y : !t",
    "%r = stablehlo.minimum %x, %y : !t",
    "%r = stablehlo.maximum %x, %k : !t",
    "%r = stablehlo.minimum %x, %k : !t",
    "%r = stablehlo.add %x, %y : !t",
    "%r = stablehlo.subtract %k, %x : !t",
    "%r = stablehlo.negate %x : !t",
    "%r = stablehlo.clamp %k, %x, %y : !t",
    """%n = stablehlo.negate %x : !t
    %r = stablehlo.maximum %x, %n : !t""",
    """%p = stablehlo.compare LT, %x, %y : (!t, !t) -> !p
    %r = stablehlo.select %p, %x, %y : !p, !t""",
    """%p = stablehlo.compare GE, %x, %k : (!t, !t) -> !p
    %r = stablehlo.select %p, %x, %k : !p, !t""",
    # The comparison has another use, so LLVM leaves the selection as it is.
    """%p = stablehlo.compare GT, %x, %y : (!t, !t) -> !p
    %m = stablehlo.select %p, %x, %y : !p, !t
    %q = stablehlo.convert %p : (!p) -> !t
    %r = stablehlo.add %m, %q : !t""",
    """%z = stablehlo.constant dense<0> : !s
    %m = stablehlo.reduce(%x init: %z) applies stablehlo.maximum across dimensions = [0]
      : (!t, !s) -> !s
    %r = stablehlo.broadcast_in_dim %m, dims = [] : (!s) -> !t""",
    # An index that is clamped.
    """%i = stablehlo.reshape %x : (!t) -> !c
    %r = "stablehlo.gather"(%y, %i) {slice_sizes = array<i64: 1>, dimension_numbers =
      #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0],
      index_vector_dim = 1>} : (!t, !c) -> !t""",
)
SIGNED_LINKS = (*LINKS, *["%r = stablehlo.abs %x : !t"] * 3)


def chain(rng: random.Random, name: str, element: str) -> str:
    """Returns ops that make %{name} from three parameters."""
    values = [f"%{element}_{i}" for i in range(3)]
    types = {
        "t": f"tensor<{SIZE}x{element}>",
        "p": f"tensor<{SIZE}xi1>",
        "s": f"tensor<{element}>",
        "c": f"tensor<{SIZE}x1x{element}>",
    }
    text = ""
    for step in reversed(range(rng.randint(2, 6))):
        link = rng.choice(LINKS if element.startswith("u") else SIGNED_LINKS)
        link = f"%k = stablehlo.constant dense<{rng.choice([0, 0, 99])}> : !t\n{link}\n"
        link = re.sub(r"%([^xy])\b", rf"%{name}_{step}_\1", link)
        link = re.sub(r"!(\w)", lambda match: types[match[1]], link)
        text += link.replace("%x", values[-1]).replace("%y", rng.choice(values[:-1]))
        values.append(f"%{name}_{step}_r")
    return text.replace(values[-1], f"%{name}")


def program() -> str:
    rng = random.Random(1)
    elements = {f"c{i}": rng.choice(TYPES) for i in range(CHAINS)}
    parameters = [
        f"%{element}_{i}: tensor<{SIZE}x{element}>"
        for element in sorted(set(TYPES))
        for i in range(3)
    ]
    types = ", ".join(f"tensor<{SIZE}x{element}>" for element in elements.values())
    body = "".join(chain(rng, name, element) for name, element in elements.items())
    results = ", ".join(f"%{name}" for name in elements)
    return (
        f"func.func @main({', '.join(parameters)}) -> ({types}) {{\n"
        f"{body}return {results} : {types}\n}}"
    )


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def merges(ptxas: str, nvdisasm: str, ptx: Path, gpu: str) -> list[str]:
    cubin = ptx.with_suffix(".cubin")
    run(ptxas, "-arch", gpu, ptx, "-o", cubin)
    return MERGED.findall(run(nvdisasm, "-c", cubin))


def check(ptxas: str, nvdisasm: str, ptx: Path) -> bool:
    """Without the guards there must be merges, or else this could not see any."""
    unguarded = ptx.with_name("unguarded.ptx")
    unguarded.write_text(GUARD.sub("", ptx.read_text()))
    version = run(ptxas, "--version").split(", V")[1].split()[0]
    known = run(ptxas, "--help")
    passed = True
    for gpu in ("sm_90", "sm_100", "sm_103", "sm_120"):
        if f"'{gpu}'" not in known:
            continue
        found = merges(ptxas, nvdisasm, ptx, gpu)
        expected = merges(ptxas, nvdisasm, unguarded, gpu)
        print(
            f"ptxas {version}, {gpu}: {len(found)} merges, {len(expected)} without guards",
            *found[:3],
            sep="\n  ",
            flush=True,
        )
        passed &= not found and (bool(expected) or gpu != "sm_90")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assemblers", nargs="+", help="the versions of ptxas")
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "chains.mlir")
        source.write_text(program())
        options = ["--plugin", "cuda", "--target", "sm_90", "--dump", folder]
        run(args.tenon, "compile", source, *options)
        ptx = Path(folder, "code.ptx")
        passed = [check(ptxas, args.nvdisasm, ptx) for ptxas in args.assemblers]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
