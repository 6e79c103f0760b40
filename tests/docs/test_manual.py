"""Runs each page's examples in order, in a scratch folder, on an installation that was moved.

- `sh` and `python` blocks must succeed. A comment after a `print` is what it must print.
- A `console` block has commands after `$ `, and what they must print. `...` stands for anything.
- A block whose first line is a comment with a file's name is saved for later commands.
- A fragment is included as "NAME.inc" (see `Block.name`) by a driver: the files PAGE.* of this
  folder, which supply what it takes for granted and check its results.
- Anything else must be listed in not_run.py.

The folder has the checkout's `samples`, and a `train.py` that stands for the reader's program.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual import PAGES, ROOT, anchors_of, blocks_of, links_of
from not_run import NOT_RUN

BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
DRIVER_COMMANDS = {".c": ["cc", "-std=c99"], ".cc": ["c++", "-std=c++20"]}


def drivers_of(page):
    return sorted(Path(__file__).parent.glob(f"{page}.*"))


def is_fragment(block):
    return any(f'"{block.name}.inc"' in d.read_text() for d in drivers_of(block.page))


def parts_of(block):
    """The units that an exemption may name: a shell block's commands, or a whole block."""
    if block.language == "sh":
        return re.split(r"(?<!\\)\n", block.text.strip())
    return [block.text]


def code_to_run(block):
    starts = tuple(entry.start for entry in NOT_RUN if entry.page == block.page)
    return "\n".join(part for part in parts_of(block) if not part.startswith(starts))


def is_used_file(block):
    blocks = blocks_of(block.page)
    commands = "".join(
        code_to_run(b) for b in blocks if b.language in ("sh", "console")
    )
    user = "cmake " if block.file_name == "CMakeLists.txt" else block.file_name
    return user in commands


class Session:
    """A reader's folder and environment."""

    def __init__(self, folder, prefix):
        self.folder, self.prefix = folder, prefix
        ignored = ("TENON_", "JAX_", "XDG_", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(ignored)}
        path = [prefix / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        modules = filter(None, [BUILD / "python", os.environ.get("PYTHONPATH")])
        self.environment = inherited | {
            "CMAKE_GENERATOR": "Ninja",
            "HOME": str(folder),
            "PATH": os.pathsep.join(map(str, path)),
            "PREFIX": str(prefix),
            "PYTHONPATH": os.pathsep.join(map(str, modules)),
            # Without bytecode, each import of JAX takes seconds longer.
            "PYTHONPYCACHEPREFIX": str(prefix.parent / "bytecode"),
        }
        shutil.copytree(ROOT / "samples", folder / "samples")
        shutil.copy(ROOT / "tests/python/train_small.py", folder / "train.py")

    def attempt(self, *command):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )

    def run(self, where, *command, prints=(), may_fail=False):
        done = self.attempt(*command)
        report = f"{where} gave:\n{done.stdout}{done.stderr}"
        assert may_fail or done.returncode == 0, report
        assert not re.search(r":\d+: warning:", done.stdout + done.stderr), report
        if prints:
            wanted = "\n".join(prints) + "\n"
            checker = doctest.OutputChecker()
            assert checker.check_output(wanted, done.stdout, doctest.ELLIPSIS), report

    def run_block(self, block):
        code = code_to_run(block)
        shell = ["bash", "-euo", "pipefail", "-c"]
        if is_fragment(block):
            block.save_as_fragment(self.folder)
        elif block.file_name:
            (self.folder / block.file_name).write_text(code)
        elif block.language == "python":
            comments = re.findall(r"^print\(.*  # (.*)", code, re.MULTILINE)
            self.run(block, "python", "-c", code, prints=comments)
        elif block.language == "console":
            script = "\n".join(re.findall(r"^\$ (.*)", code, re.MULTILINE))
            output = [line for line in code.splitlines() if not line.startswith("$ ")]
            # What is shown may be a failure.
            self.run(block, *shell, script, prints=output, may_fail=bool(output))
        elif block.language == "sh":
            self.run(block, *shell, code)

    def run_driver(self, source):
        if source.suffix == ".py":
            return self.run(source, "python", source)
        lib = self.prefix / "lib"
        flags = ["-Wall", "-I.", f"-I{ROOT}", f"-I{self.prefix}/include/tenon"]
        link = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltenon", "-o", "driver"]
        self.run(source, *DRIVER_COMMANDS[source.suffix], *flags, source, *link)
        self.run(source, "./driver")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "a"], check=True)
    yield (folder / "a").rename(folder / "moved")
    shutil.rmtree(folder)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_examples(page, prefix, tmp_path):
    session = Session(tmp_path, prefix)
    if page == "README":
        (tmp_path / "build").symlink_to(BUILD)
    if page in ("cuda", "vulkan"):
        probe = session.attempt("tenon", "devices", "--plugin", page)
        if probe.returncode != 0:
            pytest.skip(probe.stderr)
    for block in blocks_of(page):
        if code_to_run(block):
            session.run_block(block)
    for source in drivers_of(page):
        session.run_driver(source)


def test_the_demo(prefix, tmp_path):
    """What scripts/demo runs once it has built Tenon. It checks its own results."""
    program = "samples/train/train.py"
    Session(tmp_path, prefix).run(program, "python", program, prints=["...speedup..."])


def test_every_block_is_run_or_listed():
    def is_run(block):
        if block.file_name:
            return is_used_file(block)
        return block.language in ("sh", "console", "python") or is_fragment(block)

    blocks = [block for page in PAGES for block in blocks_of(page)]
    assert [str(b) for b in blocks if code_to_run(b) and not is_run(b)] == []


def test_every_exemption_is_needed():
    for entry in NOT_RUN:
        parts = [part for block in blocks_of(entry.page) for part in parts_of(block)]
        assert any(part.startswith(entry.start) for part in parts), entry
        if entry.place:
            file, *arguments = entry.place.split()
            text = (ROOT / file).read_text()
            assert all(argument in text for argument in arguments), entry


def test_links():
    for page, path in PAGES.items():
        for link in links_of(page):
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            assert target.exists(), f"{path}: {link}"
            assert not anchor or anchor in anchors_of(target), f"{path}: {link}"


def test_the_readme_lists_every_page():
    listed = set(links_of("README"))
    assert {f"docs/{page}.md" for page in PAGES if page != "README"} <= listed
