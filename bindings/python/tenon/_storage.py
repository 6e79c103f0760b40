"""Layouts, and the saving of executables."""

import contextlib
import ctypes
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from tenon import _library
from tenon._library import Code, Error, Handle, create, library

# A preset's name, or axes from minor to major by ("parameter" or "result", position).
Layout = str | Mapping[tuple[str, int], Sequence[int]]

_PRESETS = {"row_major": 1, "column_major": 2}
_SIDES = {"parameter": 0, "result": 1}


def _look_up(name: str, choices: Mapping[str, int]) -> int:
    if name not in choices:
        raise ValueError(f"a layout has {' or '.join(choices)} here, not {name!r}")
    return choices[name]


def make_layout(computation: Handle, layout: Layout) -> Handle:
    preset, ports = (
        (_look_up(layout, _PRESETS), {}) if isinstance(layout, str) else (0, layout)
    )
    chosen = [
        _library.PortLayout(
            _look_up(side, _SIDES),
            index,
            len(axes),
            (ctypes.c_int64 * len(axes))(*axes),
        )
        for (side, index), axes in ports.items()
    ]
    signature = library().tenon_computation_signature(computation)
    given = (_library.PortLayout * len(chosen))(*chosen)
    return create(
        "layout", library().tenon_layout_create, signature, preset, given, len(given)
    )


@contextlib.contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A plain file appears whole or not at all. A link, pipe or device is written to."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        with path.open("wb") as file:
            yield file
        return
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def _write_executable(executable: Handle, computation: Handle, file: BinaryIO) -> None:
    failures: list[Exception] = []

    def write(_: object, address: int, size: int) -> Any:
        try:
            file.write((ctypes.c_char * size).from_address(address))
        except Exception as error:  # noqa: BLE001 (ctypes would drop it)
            failures.append(error)
            return library().tenon_error_create(Code.ABORTED, b"cannot write")
        return None

    callback = _library.WriteCallback(write)
    try:
        library().tenon_executable_save(executable, computation, callback, None)
    except Error:
        if not failures:
            raise
        raise failures[0] from None


def save(executable: Handle, computation: Handle, path: Path) -> None:
    # On the main thread, Ctrl-C could strike a callback before its `try`, losing a piece.
    with open_output(path) as file, ThreadPoolExecutor(1) as thread:
        thread.submit(_write_executable, executable, computation, file).result()
