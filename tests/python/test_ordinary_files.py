"""Programs and arrays, as editors and NumPy save them, give the clean file's result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal

# Each program has NOTE where a comment may stand, WHERE for a location and NAME for a name.
STABLEHLO = """NOTE
module @"NAME" {
  func.func @main(%x: tensor<2x3xf32> {jax.arg_info = "NAME"}) -> tensor<2x3xf32> { NOTE
    %c = stablehlo.constant dense<[[1.0, 2.0, 3.0], NOTE
                                   [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
    %y = func.call @"NAME"(%x, %c) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
    return %y : tensor<2x3xf32>
  }
  NOTE
  func.func private @"NAME"(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %y = stablehlo.multiply %a, %b : tensor<2x3xf32> WHERE
    return %y : tensor<2x3xf32>
  }
} NOTE"""
HLO = """NOTE
HloModule scale, frontend_attributes={title="NAME"} NOTE

ENTRY main { NOTE
  x = f32[2,3] parameter(0), metadata={op_name="NAME"}
  c = f32[2,3] constant({ {1, 2, 3}, NOTE
                          {4, 5, 6} })
  ROOT y = f32[2,3] multiply(x, c) WHERE
} NOTE"""
NAME = "größe 模型 🙂"
SOURCE = f"/données/{NAME}.py"
LOCATIONS = {
    STABLEHLO: f'loc(callsite("jit(f)/mul"("{SOURCE}":12:8) at "train.py":3:1 to :9))',
    HLO: f', metadata={{op_name="jit(f)/mul" source_file="{SOURCE}" source_line=12}}',
}
HABITS = ["comments", "locations", "names", "tabs", "crlf", "bom"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
SCALED = X * (X + 1)

both_formats = pytest.mark.parametrize(
    "template", [STABLEHLO, HLO], ids=["stablehlo", "hlo"]
)
both_locales = pytest.mark.parametrize("locale", ["C", "C.UTF-8"])


def saved(template, habits=HABITS):
    choices = [
        ("comments", "NOTE", '// Don\'t "scale" { %x → 模型', ""),
        ("locations", "WHERE", LOCATIONS[template], ""),
        ("names", "NAME", NAME, "scale"),
        ("tabs", "  ", "\t", "  "),
        ("crlf", "\n", "\r\n", "\n"),
    ]
    for habit, mark, odd, clean in choices:
        template = template.replace(mark, odd if habit in habits else clean)
    return template.encode("utf-8-sig" if "bom" in habits else "utf-8")


def command(*arguments, status=0, **variables):
    done = subprocess.run(
        [tenon.prefix() / "bin/tenon", *arguments],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def run(program, argument, *options, **variables):
    out = Path(f"{program}.results")
    command("run", program, argument, "--out", out, *options, **variables)
    return np.load(out / "result0.npy")


@pytest.fixture
def folder(tmp_path):
    """A folder with an awkward name, which holds X as x.npy."""
    path = tmp_path / f"l'été {NAME}"
    path.mkdir()
    np.save(path / "x.npy", X)
    return path


@both_formats
@pytest.mark.parametrize("habits", [[], *([h] for h in HABITS), HABITS], ids="+".join)
def test_programs(template, habits, folder):
    program = folder / "program"
    program.write_bytes(saved(template, habits))
    assert_array_equal(run(program, folder / "x.npy"), SCALED, strict=True)
    for source in (program, program.read_bytes(), program.read_text("utf-8")):
        assert_array_equal(tenon.compile(source)(X)[0], SCALED, strict=True)


@both_formats
@both_locales
def test_every_command_keeps_names_and_paths(template, locale, folder):
    program, x, executable = folder / f"{NAME}.txt", folder / "x.npy", folder / NAME
    program.write_bytes(saved(template))
    variables = {
        "LC_ALL": locale,
        "TENON_CACHE": str(folder),
        "TENON_CACHE_MIN_MS": "0",
    }

    command("compile", program, "-o", executable, **variables)
    assert any((folder / "compiled").iterdir())
    assert_array_equal(run(executable, x, **variables), SCALED)
    assert_array_equal(run(program, x, TENON_DUMP=str(folder), **variables), SCALED)
    (snapshot,) = folder.glob("*/run0.snapshot")
    assert "identical" in command("replay", snapshot, **variables)
    assert_array_equal(run(min(snapshot.parent.glob("*.mlir")), x), SCALED)

    page = folder / f"{NAME}.html"
    report = command("explain", program, x, "--json", "--html", page, **variables)
    assert SOURCE in json.dumps(json.loads(report), ensure_ascii=False)
    assert NAME in page.read_text("utf-8")
    assert f"{NAME}.py:12" in command("explain", program, **variables)
    bench = command("bench", program, x, "--seconds", "0", "--json", **variables)
    assert json.loads(bench)["runs"] == 3

    command("aot", program, "--name", "scale", "--out", folder, **variables)
    assert "scale_run" in (folder / "scale.h").read_text("utf-8")


def test_signature_keeps_names(folder):
    program = folder / "program"
    program.write_bytes(saved(STABLEHLO))
    assert NAME in command("signature", program, LC_ALL="C")
    executable = tenon.compile(program, entry=NAME)
    assert_array_equal(executable(X, X)[0], X * X)
    assert tenon.compile(program).parameters[0].name == NAME


@pytest.mark.parametrize(
    ("template", "line"), [(STABLEHLO, 11), (HLO, 8)], ids=["stablehlo", "hlo"]
)
def test_errors_name_the_same_line(template, line, folder):
    program = folder / f"{NAME}.txt"
    for habits in ([], HABITS):
        program.write_bytes(saved(template, habits).replace(b"multiply", b"multiply ="))
        assert f"{program}:{line}:" in command("compile", program, status=1, LC_ALL="C")
        with pytest.raises(tenon.Error) as raised:
            tenon.compile(program)
        assert f"{program}:{line}:" in raised.value.message


@both_formats
def test_module_in_an_ascii_locale(template, folder):
    (folder / "program").write_bytes(saved(template))
    script = """
import pathlib, sys, tenon
assert sys.getfilesystemencoding() == "ascii"
folder = pathlib.Path(sys.argv[1])
tenon.compile(folder / "program", save=folder / "saved", dump=folder / "dump")
print(tenon.load(folder / "saved")([[0, 1, 2], [3, 4, 5]])[0].tolist())
"""
    variables = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    output = subprocess.check_output(
        [sys.executable, "-c", script, folder], env=variables
    )
    assert json.loads(output) == SCALED.tolist()
    assert (folder / "dump" / "plan.txt").exists()


def test_what_jax_writes_for_names_that_are_not_ascii(folder):
    import jax

    names = {}
    code = "def größe(重み): return 重み * (重み + 1)"
    exec(compile(code, SOURCE, "exec"), names)  # noqa: S102 (gives it that file name)
    function = jax.jit(names["größe"])
    lowered = function.lower(X)
    program = folder / "program"
    for content in (
        lowered.as_text(debug_info=True).encode(),
        lowered.as_text("hlo", debug_info=True).encode(),
        jax.export.export(function)(X).mlir_module_serialized,
    ):
        program.write_bytes(content)
        assert_array_equal(run(program, folder / "x.npy"), SCALED)
        assert f"{NAME}.py:1" in command("explain", program)


ELEMENTS = {
    "i1": "?",
    "ui8": "u1",
    "i16": "i2",
    "ui32": "u4",
    "i64": "i8",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "complex<f32>": "c8",
    "complex<f64>": "c16",
    "bf16": ml_dtypes.bfloat16,
    "f8E5M2": ml_dtypes.float8_e5m2,
}


def sample(element, shape):
    numbers = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    if element == "i1":
        numbers = numbers % 3
    if element.startswith("complex"):
        numbers = numbers * (1 - 2j)
    return np.asarray(numbers).astype(ELEMENTS[element])


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    ("order", "options"), [("C", []), ("F", []), ("F", ["--column-major"])]
)
def test_arrays(version, byte_order, order, options, tmp_path):
    shapes = [(2, 3, 4), (5,), (), (0,), (2, 0, 3)]
    cases = [(element, shape) for element in ELEMENTS for shape in shapes]
    types = [f"tensor<{'x'.join(map(str, [*shape, e]))}>" for e, shape in cases]
    values = [f"%x{i}" for i in range(len(cases))]
    parameters = ", ".join(map("{}: {}".format, values, types))
    program = tmp_path / "identity.mlir"
    program.write_text(
        f"func.func @main({parameters}) -> ({', '.join(types)})"
        f" {{ return {', '.join(values)} : {', '.join(types)} }}"
    )
    arrays = [sample(*case) for case in cases]
    paths = [tmp_path / f"{i}.npy" for i in range(len(cases))]
    for array, path in zip(arrays, paths, strict=True):
        is_numpys = array.dtype.isbuiltin == 1
        dtype = array.dtype.newbyteorder(byte_order) if is_numpys else array.dtype
        with path.open("wb") as file:
            np.lib.format.write_array(file, array.astype(dtype, order), (version, 0))

    command("run", program, *paths, "--out", tmp_path, *options)
    for i, array in enumerate(arrays):
        result = np.load(tmp_path / f"result{i}.npy").view(array.dtype)
        assert_array_equal(result, array, strict=True)
