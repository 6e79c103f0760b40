"""Sizes that are taken with the tensor, shape and arith dialects, as torch-mlir does."""

import math

import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal

X = np.arange(24, dtype="f4").reshape(4, 6)


def run(body, result, *arrays):
    """`body` computes %r from %x and %y. $M is a matrix's type, and $S its shape's."""
    parameters = ", ".join(f"%{name}: $M" for name in "xy"[: len(arrays)])
    text = (
        f"func.func @forward({parameters}) -> {result} {{{body} return %r : {result}}}"
    )
    text = text.replace("$M", "tensor<?x?xf32>").replace("$S", "tensor<2xindex>")
    return tenon.Polymorphic(text)(*arrays)[0]


ADD = """
    %sx = shape.shape_of %x : $M -> $S
    %sy = shape.shape_of %y : $M -> $S
    %fits = shape.cstr_broadcastable %sx, %sy : $S, $S
    %r = shape.assuming %fits -> ($M) {
      %s = shape.broadcast %sx, %sy : $S, $S -> $S
      %a = stablehlo.dynamic_broadcast_in_dim %x, %s, dims = [0, 1] : ($M, $S) -> $M
      %b = stablehlo.dynamic_broadcast_in_dim %y, %s, dims = [0, 1] : ($M, $S) -> $M
      %sum = stablehlo.add %a, %b : $M
      shape.assuming_yield %sum : $M
    }"""


@pytest.mark.parametrize(
    "body", [ADD, "%r = chlo.broadcast_add %x, %y : ($M, $M) -> $M"]
)
def test_broadcasting(body):
    assert_array_equal(run(body, "$M", X[:, :1], X[:1]), X[:, :1] + X[:1])
    with pytest.raises(tenon.Error, match=r"\[4, 6\] and \[2, 6\] cannot be broadcast"):
        run(body, "$M", X, X[:2])


def test_a_view_with_a_size_to_infer():
    body = """
      %c1 = arith.constant 1 : index
      %c2_i64 = arith.constant 2 : i64
      %s = shape.shape_of %x : $M -> $S
      %all = shape.num_elements %s : $S -> index
      %count = arith.index_cast %all : index to i64
      %width = tensor.extract %s[%c1] : $S
      %wide = arith.index_cast %width : index to i64
      %columns = arith.muli %wide, %c2_i64 overflow<nsw> : i64
      %rows = arith.divui %count, %columns : i64
      %sizes = tensor.from_elements %rows, %columns : tensor<2xi64>
      %v = stablehlo.dynamic_reshape %x, %sizes : ($M, tensor<2xi64>) -> tensor<2x?xf32>
      %r = tensor.cast %v : tensor<2x?xf32> to $M"""
    assert_array_equal(run(body, "$M", X), X.reshape(2, 12))


def test_a_size_from_floats():
    body = """
      %c1 = "arith.constant"() <{value = 1 : index}> : () -> index
      %step = arith.constant 2.5 : f64
      %size = tensor.dim %x, %c1 : $M
      %whole = arith.index_cast %size : index to i64
      %end = arith.sitofp %whole : i64 to f64
      %steps = arith.divf %end, %step : f64
      %up = math.ceil %steps : f64
      %count = arith.fptosi %up : f64 to i64
      %s = tensor.from_elements %count : tensor<1xi64>
      %r = stablehlo.dynamic_iota %s, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>"""
    assert run(body, "tensor<?xi32>", X).tolist() == [0, 1, 2]


def test_checks_of_shapes():
    body = """
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %s = shape.shape_of %x : $M -> !shape.shape
      %rows = shape.get_extent %s, %c0 : !shape.shape, index -> !shape.size
      %rank = tensor.rank %x : $M
      %height = tensor.dim %x, %c0 : $M
      %is_tall = arith.cmpi sgt, %height, %rank : index
      cf.assert %is_tall, "too few rows"
      %wanted = shape.const_shape [4, 6] : $S
      %same = shape.cstr_eq %s, %wanted : !shape.shape, $S
      %both = shape.assuming_all %same, %same
      %any = tensor.empty(%height) : tensor<?x2xf32>
      %r = shape.shape_of %any : tensor<?x2xf32> -> $S"""
    assert run(body, "$S", X).tolist() == [4, 2]
    with pytest.raises(tenon.Error, match="cf.assert.*too few rows"):
        run(body, "$S", X[:2])
    with pytest.raises(tenon.Error, match=r"\[3, 6\] and \[4, 6\] must be equal"):
        run(body, "$S", X[:3])


PAIRS = [(7, 2), (-7, 2), (7, -2), (-7, -2), (6, 2), (-6, 2), (3, 3), (0, 5)]


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("floordivsi", lambda a, b: a // b),
        ("ceildivsi", lambda a, b: math.ceil(a / b)),
        ("divsi", lambda a, b: int(a / b)),
        ("divui", lambda a, b: a % 256 // (b % 256)),
        ("minui", lambda a, b: min(a % 256, b % 256)),
        ("cmpi sle,", lambda a, b: a <= b),
        ("cmpi ugt,", lambda a, b: a % 256 > b % 256),
        ("cmpi ne,", lambda a, b: a != b),
    ],
)
def test_integers_take_their_sign_from_the_op(op, function):
    element = "i1" if op.startswith("cmpi") else "i8"
    text = f"""func.func @main(%a: tensor<8xi8>, %b: tensor<8xi8>) -> tensor<8xi32> {{
      %c = arith.{op} %a, %b : tensor<8xi8>
      %r = arith.extui %c : tensor<8x{element}> to tensor<8xi32>
      return %r : tensor<8xi32> }}"""
    (result,) = tenon.compile(text)(*np.int8(PAIRS).T)
    assert result.tolist() == [function(a, b) % 256 for a, b in PAIRS]


def test_scalar_parameters_and_results():
    text = """func.func @main(%a: f64, %b: f64) -> (i1, i1, f64) {
      %ordered = arith.cmpf olt, %a, %b : f64
      %unordered = arith.cmpf ult, %a, %b fastmath<none> : f64
      %less = arith.select %ordered, %a, %b : f64
      return %ordered, %unordered, %less : i1, i1, f64 }"""
    assert list(tenon.compile(text)(1.0, 2.0)) == [True, True, 1]
    assert list(tenon.compile(text)(np.nan, 2.0)) == [False, True, 2]
