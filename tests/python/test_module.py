"""The `tenon` module, used without JAX."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal

SCALE = """
func.func @main(%x: tensor<2x3xf32>, %s: tensor<f32>) -> (tensor<2x3xf32>, tensor<f32>) {
  %b = stablehlo.broadcast_in_dim %s, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
  %y = stablehlo.multiply %x, %b : tensor<2x3xf32>
  return %y, %s : tensor<2x3xf32>, tensor<f32>
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def identity(tensor, attributes=""):
    return tenon.compile(
        f"func.func @main(%x: {tensor} {attributes}) -> ({tensor} {attributes})"
        f" {{ return %x : {tensor} }}"
    )


def test_calls_a_program():
    scaled, factor = tenon.compile(SCALE)(X, 2)
    assert_array_equal(scaled, 2 * X, strict=True)
    assert_array_equal(factor, np.float32(2), strict=True)


def test_describes_a_program():
    scale = tenon.compile(SCALE.encode())
    assert [(p.dtype, p.shape) for p in scale.parameters] == [
        ("f4", (2, 3)),
        ("f4", ()),
    ]
    assert (scale.info.argument_bytes, scale.info.result_bytes) == (28, 28)
    again = tenon.compile(SCALE).info
    assert again.cache_hit and again.fingerprint == scale.info.fingerprint


@pytest.mark.parametrize(
    "x",
    [
        X[::-1, ::-1],
        np.asfortranarray(X),
        np.broadcast_to(X[0], (2, 3)),
        X.astype(">f4"),
    ],
)
def test_reads_any_view(x):
    assert_array_equal(tenon.compile(SCALE)(x, 1.0)[0], x)


@pytest.mark.parametrize(
    ("element", "name"),
    [
        ("i1", "bool"),
        ("i4", "int4"),
        ("ui8", "uint8"),
        ("i64", "int64"),
        ("f16", "float16"),
        ("bf16", "bfloat16"),
        ("f8E4M3FN", "float8_e4m3fn"),
        ("f64", "float64"),
        ("complex<f32>", "complex64"),
    ],
)
def test_element_types(element, name):
    (result,) = identity(f"tensor<2x{element}>")([True, False])
    assert result.dtype.name == name
    assert result.tolist() == [1, 0]


def test_lists_of_large_integers_or_of_none():
    assert identity("tensor<2xui64>")([2**64 - 1, 0])[0].tolist() == [2**64 - 1, 0]
    assert identity("tensor<0xi32>")([])[0].dtype == np.int32


def test_layouts_tokens_and_empty_arrays():
    assert_array_equal(
        identity("tensor<2x3xf32>", '{mhlo.layout_mode = "{0,1}"}')(X)[0], X
    )
    assert identity("tensor<0x3xf32>")(X[:0])[0].shape == (0, 3)
    assert identity("!stablehlo.token")(np.zeros(0, bool))[0].size == 0


def test_refuses_arguments_that_would_lose_data():
    with pytest.raises(tenon.Error, match=r"argument 0.*2x3xf32.*2x3xf64") as raised:
        tenon.compile(SCALE)(X.astype(float), 1)
    assert raised.value.code == tenon.Code.INVALID_ARGUMENT
    with pytest.raises(tenon.Error, match="expected 2 arguments, got 1"):
        tenon.compile(SCALE)(X)
    with pytest.raises(tenon.Error, match="f64"):
        identity("tensor<i32>")(1.5)
    for element in "ui8", "i4":
        with pytest.raises(OverflowError):
            identity(f"tensor<{element}>")(256)
    with pytest.raises(TypeError, match="no element type"):
        identity("tensor<i32>")("1")


def test_names_the_file_and_line_of_a_fault(tmp_path):
    path = tmp_path / "scale.mlir"
    path.write_text(SCALE.replace("multiply", "mangle"))
    with pytest.raises(tenon.Error, match=r"scale\.mlir:4"):
        tenon.compile(path)
    with pytest.raises(TypeError, match="give the file as Path"):
        tenon.compile(str(path))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [([(3, 2)], r"2x3xf32>, but .* \[3, 2\]"), ([(2, 3), (), ()], "parameter 2")],
)
def test_shapes_must_fit_a_static_program(shapes, message):
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(SCALE, shapes=shapes)


def test_client_options(tmp_path):
    client = tenon.Client(cpu_devices=3, threads=1)
    assert [(d.id, d.plugin) for d in client.devices()] == [
        (i, "cpu") for i in range(3)
    ]
    scale = client.compile(SCALE, device=2, dump=tmp_path)
    del client
    assert scale.device == 2 and any(tmp_path.iterdir())
    assert_array_equal(scale(X, 3)[0], 3 * X)
    with pytest.raises(tenon.Error, match="absent"):
        tenon.Client(plugin="absent")
    assert len(tenon.Client(cpu_devices=np.int64(2)).devices()) == 2
    with pytest.raises(tenon.Error, match="threads.*whole number"):
        tenon.Client(threads=1.5)


def test_threads_share_an_executable():
    scale = tenon.compile(SCALE)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: scale(X, i)[0], range(100)))
    assert_array_equal(results, np.arange(100)[:, None, None] * X)


def test_needs_no_jax():
    script = "import sys, tenon; assert len(tenon.devices()) == 4 and 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_command():
    output = subprocess.check_output(
        [sys.executable, "-m", "tenon", "--version"], text=True
    )
    assert tenon.version() in output
