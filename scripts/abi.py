#!/usr/bin/env python3
"""Checks the public headers against the recorded ABI, and may record what they add to it.
Run from the repository's root.

A release build has no debug information, so libabigail looks at a probe: a library made from the
headers alone, which defines every function and has a variable for every type and number. What
docs/abi.md lets a version add is taken out of its description, and abidiff must find the rest equal
to the baseline.
"""

import argparse
import copy
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

HEADERS = Path("include/c_api")
EXPORTS = Path("core/api/exports.map")
BASELINE = Path("tests/abi/baseline.abi")
LAYOUT = Path("tests/abi/layout.cc")
PROBE = "tenon_probe_"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def header_text() -> str:
    text = "".join(path.read_text() for path in sorted(HEADERS.glob("*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def includes() -> str:
    names = sorted(path.name for path in HEADERS.glob("*.h"))
    return "".join(f'#include "c_api/{name}"\n' for name in names)


def macros() -> dict[str, str]:
    """Those that stand for a number or a string."""
    pattern = r'^#define (TENON_\w+) +(\d+|".*") *$'
    return dict(re.findall(pattern, header_text(), re.MULTILINE))


def probe_source() -> str:
    text = header_text()
    lines = [includes()]
    for function in re.findall(r"^TENON_EXPORT [^;]+", text, re.MULTILINE):
        lines.append(function + " { __builtin_trap(); }")
    for name in re.findall(r"typedef (?:struct|enum) (\w+) \{", text):
        lines.append(f"{name}* {PROBE}{name};")
    # Debug information has no macros, so each becomes an enumerator that spells its value.
    for name, value in macros().items():
        if not name.endswith("ABI_MINOR"):
            spelling = re.sub(r"\W", "", value)
            lines.append(f"enum Macro_{name} {{ {name}_is_{spelling} }} {PROBE}{name};")
    minor = macros()["TENON_ABI_MINOR"]
    lines.append(f"char {PROBE}minor_{minor};")
    return "\n".join(lines) + "\n"


def describe(folder: Path) -> Element:
    """Builds the probe in the folder, and returns abidw's description of it."""
    source, library = folder / "probe.c", folder / "probe.so"
    source.write_text(probe_source())
    flags = ["-std=c99", "-g", "-shared", "-fPIC", f"-Wl,--version-script={EXPORTS}"]
    output_of("gcc", *flags, f"-I{HEADERS.parent}", source, "-o", library)
    left_out = ["corpus-path", "comp-dir-path", "show-locs", "architecture"]
    left_out += ["parameter-names", "elf-needed"]
    options = [f"--no-{part}" for part in left_out]
    options += ["--short-locs", "--type-id-style", "hash"]
    abi = ElementTree.fromstring(output_of("abidw", *options, library))
    # These say nothing about C, and would be a third of the baseline.
    for element in abi.iterfind("abi-instr//*"):
        for attribute in "access", "visibility", "binding", "mangled-name":
            element.attrib.pop(attribute, None)
    ElementTree.indent(abi, space="")
    return abi


def named(parent: Element, path: str) -> dict[str, Element]:
    return {element.attrib["name"]: element for element in parent.iterfind(path)}


def structs(abi: Element) -> dict[str, Element]:
    return named(abi, ".//class-decl[@size-in-bits]")


def functions(abi: Element) -> dict[str, str]:
    """Each function's symbol version."""
    symbols = named(abi, "elf-function-symbols/*")
    return {name: symbol.get("version", "") for name, symbol in symbols.items()}


def bits_of(abi: Element, type_id: str) -> int:
    (found, *_) = abi.findall(f".//*[@id='{type_id}']")
    if "size-in-bits" in found.attrib:
        return int(found.attrib["size-in-bits"])
    return bits_of(abi, (found[0] if len(found) else found).attrib["type-id"])


def fields(abi: Element, struct: Element) -> Iterator[tuple[Element, str, int, int]]:
    """Each field's element, name, offset and size, in bits."""
    for member in struct.findall("data-member"):
        offset = int(member.attrib["layout-offset-in-bits"])
        size = bits_of(abi, member[0].attrib["type-id"])
        yield member, member[0].attrib["name"], offset, size


def minor_version(abi: Element) -> int:
    names = named(abi, "elf-variable-symbols/*")
    (name,) = (name for name in names if name.startswith(f"{PROBE}minor_"))
    return int(name.rpartition("_")[2])


class Comparison:
    """Finds what `new` adds to `old`, which it takes out of `new`, and what breaks the rules."""

    def __init__(self, old: Element, new: Element) -> None:
        self.old, self.new = old, new
        self.additions: list[str] = []
        self.problems: list[str] = []

    def take_out_fields(self) -> None:
        known = structs(self.old)
        for name, struct in structs(self.new).items():
            if name not in known or known[name][0][0].get("name") != "struct_size":
                continue
            end = old_end = int(known[name].attrib["size-in-bits"])
            old_names = named(known[name], "data-member/var-decl")
            for member, field, offset, size in fields(self.new, struct):
                if offset >= old_end and field not in old_names:
                    self.additions.append(f"{name}.{field}")
                    struct.remove(member)
                    end += size
            if end == old_end:
                continue
            if end != int(struct.attrib["size-in-bits"]):
                self.problems.append(f"The new fields of {name} leave padding")
            struct.set("size-in-bits", str(old_end))

    def take_out_enumerators(self) -> None:
        known = named(self.old, ".//enum-decl")
        for name, enum in named(self.new, ".//enum-decl").items():
            if name not in known or name == "TenonCode":
                continue
            old_values = {value.get("value") for value in known[name]}
            old_names = named(known[name], "enumerator")
            for value_name, value in named(enum, "enumerator").items():
                if value_name not in old_names and value.get("value") not in old_values:
                    self.additions.append(value_name)
                    enum.remove(value)

    def note_new_symbols(self) -> None:
        node = f"TENON_1.{minor_version(self.new)}"
        for name, version in functions(self.new).items():
            if name not in functions(self.old):
                self.additions.append(name)
                if version != node:
                    self.problems.append(f"{EXPORTS} must list {name} under {node}")
        path = "elf-variable-symbols/*"
        for name in sorted(named(self.new, path).keys() - named(self.old, path).keys()):
            if not name.startswith(f"{PROBE}minor_"):
                self.additions.append(name.removeprefix(PROBE))

    def compare_the_rest(self, folder: Path) -> None:
        rest, ignored = folder / "rest.abi", folder / "ignored"
        rest.write_bytes(ElementTree.tostring(self.new))
        ignored.write_text(f"[suppress_variable]\nname_regexp = ^{PROBE}minor_\n")
        options = ["--harmless", "--no-added-syms", "--no-default-suppression"]
        command = [
            "abidiff",
            *options,
            "--suppr",
            str(ignored),
            str(BASELINE),
            str(rest),
        ]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if result.returncode != 0:
            self.problems.append(f"abidiff finds a change:\n{result.stdout}")

    def run(self, folder: Path) -> None:
        self.take_out_fields()
        self.take_out_enumerators()
        self.note_new_symbols()
        self.compare_the_rest(folder)
        old_minor, new_minor = minor_version(self.old), minor_version(self.new)
        if new_minor < old_minor:
            self.problems.append(f"The minor version is below the recorded {old_minor}")
        elif new_minor == old_minor and self.additions:
            added = ", ".join(self.additions)
            self.problems.append(
                f"Raise the minor version, since these are new: {added}"
            )


def export_problems(abi: Element, library: Path) -> list[str]:
    """How the real library's symbols differ from the probe's."""
    declared = {f"{name}@@{version}" for name, version in functions(abi).items()}
    declared = {name for name in declared if not name.startswith("tenon_plugin_entry@")}
    listing = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    exported = {line.split()[2] for line in listing if line.split()[1] != "A"}
    problems = [f"{library} lacks {name}" for name in sorted(declared - exported)]
    problems += [f"No header declares {name}" for name in sorted(exported - declared)]
    if "[libtenon.so.1]" not in output_of("readelf", "--dynamic", library):
        problems.append(f"The soname of {library} is not libtenon.so.1")
    return problems


def layout_assertions(abi: Element) -> str:
    lines = [
        "// Sizes and offsets on 64-bit systems. Written by `scripts/check-abi --record`.",
        '#include "tests/abi/layout.h"\n',
        includes(),
    ]
    for name, struct in sorted(structs(abi).items()):
        members = list(fields(abi, struct))
        relation = ">=" if members[0][1] == "struct_size" else "=="
        size = int(struct.attrib["size-in-bits"]) // 8
        lines.append(f"static_assert(sizeof({name}) {relation} {size});")
        for _, field, offset, bits in members:
            lines.append(f"ASSERT_FIELD({name}, {field}, {offset // 8}, {bits // 8});")
    return "\n".join(lines) + "\n"


def record(abi: Element) -> None:
    BASELINE.write_bytes(ElementTree.tostring(abi) + b"\n")
    LAYOUT.write_text(layout_assertions(abi))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="if the check passes")
    parser.add_argument("--library", type=Path, help="a built libtenon to check too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        abi = describe(Path(name))
        problems = export_problems(abi, arguments.library) if arguments.library else []
        baseline = ElementTree.parse(BASELINE).getroot()
        comparison = Comparison(baseline, copy.deepcopy(abi))
        comparison.run(Path(name))
        problems += comparison.problems
    if problems:
        print(*problems, "See docs/abi.md.", sep="\n")
        return 1
    if arguments.record:
        record(abi)
    print(
        f"ABI 1.{minor_version(abi)} is",
        "recorded" if arguments.record else "compatible",
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
