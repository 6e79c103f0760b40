"""scripts/abi.py, on a copy of the headers with one change planted."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    not shutil.which("abidiff"), reason="needs abigail-tools"
)

LATER = (
    "tenon.h",
    "#define TENON_ABI_MINOR ",
    "#define TENON_ABI_MINOR 90\n#define WAS ",
)
NEW_FUNCTION = ("tenon.h", "/* ---- Errors", "TENON_EXPORT void tenon_new(void);\n/*")


def append(header, struct, text):
    return header, f"}} {struct};", f"{text} }} {struct};"


@pytest.fixture
def check(tmp_path):
    shutil.copytree(ROOT / "include", tmp_path / "include")
    for name in "tests/abi/baseline.abi", "core/api/exports.map":
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(ROOT / name, tmp_path / name)

    def run(*edits, flags=()):
        for header, old, new in edits:
            path = tmp_path / "include/c_api" / header
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new, 1))
        command = [sys.executable, ROOT / "scripts/abi.py", *flags]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert result.stderr == ""
        return result.stdout if result.returncode else None

    return run


def test_the_headers_match_the_baseline(check):
    assert check() is None


def test_a_later_version_may_add(check, tmp_path):
    with (tmp_path / "core/api/exports.map").open("a") as exports:
        exports.write("TENON_1.90 { global: tenon_new; } TENON_1.0;\n")
    additions = [
        NEW_FUNCTION,
        append("tenon.h", "TenonCompileOptions", "int64_t more;"),
        append("tenon_plugin.h", "TenonPlugin", "void (*more)(void);"),
        append("tenon_types.h", "TenonDeviceDescription", "int32_t a, b;"),
        append("tenon_kernel.h", "TenonOpcode", ", TENON_OP_MORE = 999"),
    ]
    assert "Raise the minor version" in check(*additions)
    assert check(LATER) is None


BREAKS = {
    "field type": (("tenon.h", "int32_t fast_math;", "float fast_math;"), "fast_math"),
    "field name": (("tenon.h", "int32_t fast_math;", "int32_t fast;"), "fast_math"),
    "field order": (
        ("tenon_plugin.h", "offset;\n  uint64_t size;", "size;\n  uint64_t offset;"),
        "offset changed",
    ),
    "field inserted": (
        ("tenon.h", "int32_t fast_math;", "int64_t more; int32_t fast_math;"),
        "TenonCompileOptions",
    ),
    "field removed": (("tenon.h", "int32_t ignore_code;", ""), "ignore_code"),
    "field in tail padding": (
        append("tenon_plugin.h", "TenonHost", "int32_t more;"),
        "more",
    ),
    "field with padding": (
        append("tenon.h", "TenonLaunch", "int32_t more;"),
        "padding",
    ),
    "unsized struct grows": (
        append("tenon.h", "TenonShape", "int64_t more;"),
        "TenonShape",
    ),
    "plugin function": (
        (
            "tenon_plugin.h",
            "(*close)(TenonBackend* backend",
            "(*close)(TenonBackend* b, int c",
        ),
        "close",
    ),
    "extension": (("tenon_claims.h", "uint64_t ops;", "uint32_t ops;"), "ops"),
    "function removed": (
        ("tenon.h", "TENON_EXPORT void tenon_loan_destroy(TenonLoan* loan);", ""),
        "tenon_loan_destroy",
    ),
    "parameter": (
        ("tenon.h", "type_size(int32_t", "type_size(int64_t"),
        "tenon_type_size",
    ),
    "function in an old node": (NEW_FUNCTION, "must list tenon_new"),
    "enumerator": (("tenon_kernel.h", "OP_ADD = 21", "OP_ADD = 999"), "TENON_OP_ADD"),
    "enumerator removed": (
        ("tenon_kernel.h", "TENON_OP_SUB = 22,", ""),
        "TENON_OP_SUB",
    ),
    "new error code": (
        append("tenon_types.h", "TenonCode", ", TENON_MORE = 16"),
        "TENON_MORE",
    ),
    "number": (("tenon_kernel.h", "MAX_LANES 64", "MAX_LANES 128"), "TENON_MAX_LANES"),
    "string": (("tenon_claims.h", '"claims"', '"claim"'), "TENON_EXTENSION_CLAIMS"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_break_is_named_even_beside_an_addition(check, name):
    edit, mention = BREAKS[name]
    addition = append("tenon.h", "TenonCompileOptions", "int64_t last;")
    assert mention in check(LATER, addition, edit)


def recorded(root):
    files = (root / "tests/abi").rglob("*")
    return {path.name: path.read_bytes() for path in files if path.is_file()}


MORE = append("tenon.h", "TenonCompileOptions", "int64_t more;")
REFUSALS = {
    "change": ([BREAKS["field type"][0]], "fast_math"),
    "removal": ([BREAKS["function removed"][0]], "tenon_loan_destroy"),
    "addition": ([MORE], "Raise the minor version"),
    "change in a later version": ([LATER, BREAKS["field type"][0]], "fast_math"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_recording_never_redefines_a_version(check, tmp_path, name):
    edits, mention = REFUSALS[name]
    before = recorded(tmp_path)
    assert mention in check(*edits, flags=["--record"])
    assert recorded(tmp_path) == before


def test_a_recorded_addition_is_there_to_stay(check, tmp_path):
    assert check(LATER, MORE, flags=["--record"]) is None
    files = recorded(tmp_path)
    assert set(files) == {"baseline.abi", "layout.cc"}
    assert b"ASSERT_FIELD(TenonCompileOptions, more," in files["layout.cc"]
    earlier = ("tenon.h", "ABI_MINOR 90", "ABI_MINOR 89")
    assert "below the recorded 90" in check(earlier, flags=["--record"])
    later = ("tenon.h", "ABI_MINOR 89", "ABI_MINOR 91")
    assert "more" in check(later, ("tenon.h", "int64_t more;", ""), flags=["--record"])
    assert recorded(tmp_path) == files
