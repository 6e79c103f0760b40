"""Where the package keeps its native files."""

import contextlib
import ctypes
import os
import sys
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path


def prefix() -> Path:
    """Returns the folder that holds `bin`, `include` and `lib`, as CMake's prefix."""
    return Path(__file__).parent


def pjrt_library() -> Path:
    """Returns the library that exports `GetPjrtApi`, for any PJRT client."""
    return prefix() / "lib" / "libtenon_pjrt.so"


def scipy_lapack() -> Path | None:
    """Returns the LAPACK that came in SciPy's wheel, if there is one."""
    scipy = find_spec("scipy")
    if scipy is None or scipy.origin is None:
        return None
    bundled = Path(scipy.origin).parent.with_name("scipy.libs")
    return next(bundled.glob("libscipy_openblas-*.so"), None)


def nvidia_packages() -> list[str]:
    """Returns the folders where NVIDIA's pip packages keep their libraries."""
    nvidia = find_spec("nvidia")
    return list(nvidia.submodule_search_locations or []) if nvidia else []


def variable(option: str) -> str:
    """Reads an option's variable as the library does: not at all in a privileged process."""
    secure_getenv = ctypes.CDLL(None).secure_getenv
    secure_getenv.restype = ctypes.c_char_p
    return os.fsdecode(secure_getenv(f"TENON_{option.upper()}".encode()) or b"")


def _plugin_packages() -> list[str]:
    """Returns the folders of the packages that entry points name, without importing them."""
    sites = [entry for entry in sys.path if os.path.isabs(entry)]
    # `python -m` puts the working directory first.
    with contextlib.suppress(FileNotFoundError):
        if sys.path[:1] == [os.getcwd()]:
            del sites[0]
    folders = [
        str(distribution.locate_file(entry.module.replace(".", "/")))
        for distribution in distributions(path=sites)
        for entry in distribution.entry_points.select(group="tenon.plugins")
    ]
    return [folder for folder in folders if os.pathsep not in folder]


def plugin_path(given: str | None = None) -> str:
    """Returns the option `plugin_path`, or its variable, followed by installed plugins."""
    first = variable("plugin_path") if given is None else given
    return os.pathsep.join(filter(None, [first, *_plugin_packages()]))


def library_options() -> dict[str, str]:
    """Returns the client options that point to libraries in other packages."""
    found = {
        "lapack": str(scipy_lapack() or ""),
        "nvidia_path": os.pathsep.join(nvidia_packages()),
    }
    options = {name: value for name, value in found.items() if not variable(name)}
    options["plugin_path"] = plugin_path()
    return {name: value for name, value in options.items() if value}
