"""Counts the bytes that XLA's optimised HLO moves, by the rule that `tenon explain` uses.

A launch is a kernel, a copy or a call of a library. It reads each operand once and writes
each result once, whatever a cache would save or a repeated read would cost. Of an operand
that it only slices or gathers from, it reads the elements that it picks, and of an array
that it updates in place it touches the update's. A library's workspace does not count.
A counted loop multiplies its body, and needs no condition.
"""

import math
import re
from dataclasses import dataclass

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "fusion-done"}
# The operand that holds the update, for each op that works in place.
UPDATES = {"dynamic-update-slice": 1, "scatter": -1}
# These read all of their operands, whichever of their results are needed.
WHOLE = {
    "dot",
    "convolution",
    "reduce",
    "reduce-window",
    "scan",
    "sort",
    "fft",
    "fusion",
}
INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?[\]})]) ([a-z-]+)\((.*?)\)(.*)")


@dataclass
class Instruction:
    opcode: str
    arrays: list[
        tuple[int, float]
    ]  # The elements of each result, and the bytes of one.
    operands: list[str]
    attributes: str

    @property
    def elements(self) -> int:
        return self.arrays[0][0]

    @property
    def bytes(self) -> float:
        return sum(count * size for count, size in self.arrays)

    def attribute(self, pattern: str) -> str:
        found = re.search(pattern, self.attributes)
        if not found:
            raise ValueError(f"a {self.opcode} has nothing like {pattern}")
        return found[1]


Computation = dict[str, Instruction]  # In order, so the last is the root.


def parse(text: str) -> dict[str, Computation]:
    computations: dict[str, Computation] = {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY|%\S+) .*\{$", line):
            current = computations[header[1]] = {}
        elif found := INSTRUCTION.match(line):
            name, shape, opcode, operands, attributes = found.groups()
            arrays = [
                (math.prod(map(int, re.findall(r"\d+", dims))), int(bits or 8) / 8)
                for bits, dims in re.findall(r"[a-z]+(\d*)\w*\[([\d,]*)\]", shape)
            ]
            names = re.findall(r"%([^\s,]+)", operands)
            current[name] = Instruction(opcode, arrays, names, attributes)
    return computations


def fusion_bytes(body: Computation) -> float:
    root = next(reversed(body))
    results = body[root].operands if body[root].opcode == "tuple" else [root]
    needed = dict.fromkeys(body, 0) | {name: body[name].elements for name in results}
    moved = sum(written_bytes(body, name) for name in results)
    for name, op in reversed(body.items()):
        if op.opcode == "parameter":
            moved += needed[name] * op.arrays[0][1]
        for i, operand in enumerate(op.operands if op.opcode != "tuple" else []):
            whole = body[operand].elements
            if op.opcode in UPDATES and i == 0:
                read = body[op.operands[-1]].elements if op.opcode == "scatter" else 0
            else:
                read = whole if op.opcode in WHOLE else needed[name]
            needed[operand] = min(whole, needed[operand] + read)
    return moved


def written_bytes(body: Computation, name: str) -> float:
    op = body[name]
    if op.opcode == "bitcast":
        return written_bytes(body, op.operands[0])
    if op.opcode not in UPDATES:
        return op.bytes
    return min(op.bytes, body[op.operands[UPDATES[op.opcode]]].bytes)


def launch_bytes(op: Instruction, scope: Computation) -> float:
    """For a launch that is no fusion."""
    arrays = op.arrays
    if op.opcode == "custom-call" and len(arrays) > 1 and arrays[-1][1] == 1:
        arrays = arrays[:-1]
    read = sum(scope[name].bytes for name in op.operands)
    return read + sum(count * size for count, size in arrays)


def launches_of(text: str) -> list[tuple[str, int, float]]:
    """The name of each launch, how often one run makes it, and its bytes."""
    computations = parse(text)
    launches = []

    def walk(scope: Computation, calls: int) -> None:
        for name, op in scope.items():
            if op.opcode == "while":
                trips = int(op.attribute(r'"known_trip_count":\{"n":"(\d+)"'))
                walk(computations[op.attribute(r"body=(%[^\s,]+)")], calls * trips)
            elif op.opcode in ("fusion", "fusion-start"):
                body = computations[op.attribute(r"calls=(%[^\s,]+)")]
                launches.append((name, calls, fusion_bytes(body)))
            elif op.opcode in ("conditional", "call"):
                raise ValueError(f"there is no rule for a {op.opcode}")
            elif op.opcode not in FREE:
                launches.append((name, calls, launch_bytes(op, scope)))

    walk(computations["ENTRY"], 1)
    return launches
