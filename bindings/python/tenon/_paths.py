"""Where the package keeps its native files."""

import os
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


def library_options() -> dict[str, str]:
    """Returns the client options that point to libraries in other packages."""
    found = {
        "lapack": str(scipy_lapack() or ""),
        "nvidia_path": os.pathsep.join(nvidia_packages()),
    }
    return {
        name: value
        for name, value in found.items()
        if value and not os.environ.get(f"TENON_{name.upper()}")
    }
