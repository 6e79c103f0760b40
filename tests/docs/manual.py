"""Reads the manual's pages: their code blocks, headings and links.

`manual.py PAGE FOLDER` writes a page's blocks as the fragments that its drivers include.
"""

import re
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {p.stem: p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

_PART = re.compile(
    r"""^\#+[ ](?P<heading>[^\n]*)
      | ^[ ]*(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<code>.*?)^[ ]*(?P=fence)$
      | (?<=\n\n)(?P<indented>[ ]{4}[^\n]*)""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # Of its first line of code.
    name: str  # Its heading's anchor, with -2, -3... after the heading's first block.
    language: str
    text: str

    def __str__(self) -> str:
        return f"{PAGES[self.page]}:{self.line}"

    @property
    def file_name(self) -> str | None:
        """The file that a comment on the first line names, as in `/* app.c */`."""
        match = re.match(r"(?:#|/\*) (\w+\.\w+)(?: \*/)?\n", self.text)
        return match[1] if match else None

    def save_as_fragment(self, folder: Path) -> None:
        is_c = self.language in ("c", "cpp")
        origin = f'#line {self.line} "{PAGES[self.page]}"\n' if is_c else ""
        (folder / f"{self.name}.inc").write_text(origin + self.text)


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def blocks_of(page: str) -> list[Block]:
    text = PAGES[page].read_text("utf-8")
    blocks, heading, counts = [], "", Counter[str]()
    for part in _PART.finditer(text):
        if part["heading"]:
            heading = _anchor(part["heading"])
            continue
        counts[heading] += 1
        name = heading if counts[heading] == 1 else f"{heading}-{counts[heading]}"
        group = "code" if part["fence"] else "indented"
        line = 1 + text.count("\n", 0, part.start(group))
        code = textwrap.dedent(part[group])
        blocks.append(Block(page, line, name, part["language"] or "", code))
    return blocks


def anchors_of(path: Path) -> set[str]:
    parts = _PART.finditer(path.read_text("utf-8"))
    return {_anchor(part["heading"]) for part in parts if part["heading"]}


def links_of(page: str) -> list[str]:
    prose = _PART.sub("", PAGES[page].read_text("utf-8"))
    return re.findall(r"\]\((?!https://)([^)]+)\)", prose)


if __name__ == "__main__":
    for block in blocks_of(sys.argv[1]):
        block.save_as_fragment(Path(sys.argv[2]))
