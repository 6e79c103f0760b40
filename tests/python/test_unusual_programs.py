"""Programs that people write by hand and frameworks do not: legal but odd, or malformed."""

import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal

X = np.float32([3, 1, 4, 2])
ADD = (
    "{ ^bb0(%a: $F, %b: $F): %s = stablehlo.add %a, %b : $F stablehlo.return %s : $F }"
)
GREATER = (
    "^bb0(%a: $F, %b: $F): %p = stablehlo.compare GT, %a, %b : ($F, $F) -> tensor<i1>"
)


def compiled(result, body):
    """The function from %x to %r."""
    text = f"""func.func @main(%x: $V) -> {result} {{
      %zero = stablehlo.constant dense<0.0> : $F
      {body}
      return %r : {result}
    }}"""
    return tenon.compile(
        text.replace("$V", "tensor<4xf32>").replace("$F", "tensor<f32>")
    )


def test_a_reducer_may_branch():
    body = f"""%r = "stablehlo.reduce"(%x, %zero) ({{ {GREATER}
        %c = stablehlo.optimization_barrier %b : $F
        %s = "stablehlo.if"(%p) ({{ stablehlo.return %a : $F }}, {{ stablehlo.return %c : $F }})
            : (tensor<i1>) -> $F
        stablehlo.return %s : $F
      }}) {{dimensions = array<i64: 0>}} : ($V, $F) -> $F"""
    assert compiled("$F", body)(X)[0] == 4


def test_a_reducer_runs_only_the_loop_of_the_branch_that_it_takes():
    """The loop counts up to %a from %b, and so would never end if that were larger."""
    body = f"""%r = "stablehlo.reduce"(%x, %zero) ({{ {GREATER}
        %s = "stablehlo.if"(%p) ({{
          %w = stablehlo.while(%i = %b) : $F cond {{
            %c = stablehlo.compare NE, %i, %a : ($F, $F) -> tensor<i1>
            stablehlo.return %c : tensor<i1>
          }} do {{
            %one = stablehlo.constant dense<1.0> : $F
            %n = stablehlo.add %i, %one : $F
            stablehlo.return %n : $F
          }}
          stablehlo.return %w : $F
        }}, {{ stablehlo.return %b : $F }}) : (tensor<i1>) -> $F
        stablehlo.return %s : $F
      }}) {{dimensions = array<i64: 0>}} : ($V, $F) -> $F"""
    assert compiled("$F", body)(X)[0] == 4


SUM_BY_DOT = """{ ^bb0(%a: $F, %b: $F):
    %u = stablehlo.reshape %a : ($F) -> tensor<1xf32>
    %v = stablehlo.reshape %b : ($F) -> tensor<1xf32>
    %w = stablehlo.concatenate %u, %v, dim = 0
        : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
    %k = stablehlo.constant dense<1.0> : tensor<2xf32>
    %s = stablehlo.dot %w, %k : (tensor<2xf32>, tensor<2xf32>) -> $F
    stablehlo.return %s : $F }"""


@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ('reduce"(%x, %zero)', "dimensions = array<i64: 0>", 10),
        ('map"(%x, %x)', "dimensions = array<i64: 0>", [6, 2, 8, 4]),
        (
            'reduce_window"(%x, %zero)',
            """window_dimensions = array<i64: 3>, window_strides = array<i64: 2>,
            base_dilations = array<i64: 2>, window_dilations = array<i64: 2>,
            padding = dense<[[2, 0]]> : tensor<1x2xi64>""",
            [4, 8, 7],
        ),
    ],
)
def test_a_function_of_scalars_may_hold_a_product(op, attributes, expected):
    result = f"tensor<{len(expected)}xf32>" if np.ndim(expected) else "$F"
    second = "$F" if "zero" in op else "$V"
    body = f"""%r = "stablehlo.{op} ({SUM_BY_DOT}) {{{attributes}}}
        : ($V, {second}) -> {result}"""
    assert_array_equal(compiled(result, body)(X)[0], expected)


@pytest.mark.parametrize(
    ("result", "body", "cause"),
    [
        (
            "tensor<4xf6E2M3FN>",
            """%s = stablehlo.iota dim = 0 : tensor<2xui64>
            %t, %r = stablehlo.rng_bit_generator %s, algorithm = THREE_FRY
                : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xf6E2M3FN>)""",
            "rng_bit_generator at .* f6E2M3FN, because no integer type has 6 bits",
        ),
        (
            "tensor<4x3xui2>",
            """%n = stablehlo.convert %x : ($V) -> tensor<4xf6E3M2FN>
            %r = stablehlo.bitcast_convert %n : (tensor<4xf6E3M2FN>) -> tensor<4x3xui2>""",
            "bitcast_convert at .* f6E3M2FN, because no integer type has 6 bits",
        ),
    ],
)
def test_the_bits_of_six_bit_floats_are_refused(result, body, cause):
    with pytest.raises(tenon.Error, match=cause):
        compiled(result, body)


def test_an_effect_in_a_reducer_is_refused():
    body = """%r = "stablehlo.reduce"(%x, %zero) ({ ^bb0(%a: $F, %b: $F):
        stablehlo.custom_call @log(%a) {has_side_effect = true} : ($F) -> ()
        stablehlo.return %a : $F
      }) {dimensions = array<i64: 0>} : ($V, $F) -> $F"""
    with pytest.raises(tenon.Error, match="custom_call.*cannot have effects"):
        compiled("$F", body)


@pytest.mark.parametrize(
    ("initial", "expected"),
    [("0xFF800000", [3, 3, 4, 4]), ("0x7F800000", [np.inf] * 4)],
)
def test_a_running_window_counts_its_initial_value(initial, expected):
    body = f"""%i = stablehlo.constant dense<{initial}> : $F
      %r = "stablehlo.reduce_window"(%x, %i) ({{ {GREATER}
        %s = stablehlo.select %p, %a, %b : tensor<i1>, $F
        stablehlo.return %s : $F
      }}) {{window_dimensions = array<i64: 4>, padding = dense<[[3, 0]]> : tensor<1x2xi64>}}
        : ($V, $F) -> $V"""
    assert_array_equal(compiled("$V", body)(X)[0], expected)


def test_a_lone_window_may_have_any_stride():
    body = f"""%m = stablehlo.reshape %x : ($V) -> tensor<2x2xf32>
      %seven = stablehlo.constant dense<7.0> : tensor<1x1xf32>
      %r = "stablehlo.select_and_scatter"(%m, %seven, %zero)
        ({{ {GREATER} stablehlo.return %p : tensor<i1> }}, {ADD})
        {{window_dimensions = array<i64: 2, 2>, window_strides = array<i64: {2**40}, {2**40}>}}
        : (tensor<2x2xf32>, tensor<1x1xf32>, $F) -> tensor<2x2xf32>"""
    assert_array_equal(compiled("tensor<2x2xf32>", body)(X)[0], [[0, 0], [7, 0]])


@pytest.mark.parametrize("name", ["fusion", "row_fusion"])
def test_a_fusion_in_a_file_is_a_call(name):
    body = f"""%r = "tenon.{name}"(%x) ({{ ^bb0(%a: $V):
        %n = stablehlo.negate %a : $V
        stablehlo.return %n : $V
      }}) {{rows = 3}} : ($V) -> $V"""
    assert_array_equal(compiled("$V", body)(X)[0], -X)


def dft(radices, twiddles="tensor<4x2xf32>"):
    rows = "tensor<1x4x1xf32>"
    return f"""%m = stablehlo.reshape %x : ($V) -> {rows}
      %t = stablehlo.iota dim = 0 : {twiddles}
      %y:2 = "tenon.dft"(%m, %m, %t) {{radices = array<i64: {radices}>}}
        : ({rows}, {rows}, {twiddles}) -> ({rows}, {rows})"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (dft("0"), "expected radices"),
        (dft("2, 2, 2"), "expected radices"),
        (dft("4", "tensor<1xf32>"), "expected the twiddles"),
        ('%s = "tenon.seed"() : () -> tensor<9xui8>', "tensor<2xui64>"),
        ('"tenon.seed"() : () -> ()', "tensor<2xui64>"),
        (
            f"""%i = stablehlo.iota dim = 0 : tensor<{2**31}xf32>
            %y:2 = chlo.top_k(%i, k = 1) : tensor<{2**31}xf32> -> (tensor<1xf32>, tensor<1xi32>)""",
            "limit of 2147483647 for sorting",
        ),
        (
            f"""%m = stablehlo.reshape %x : ($V) -> tensor<2x2xf32>
            %y = "stablehlo.reduce_window"(%m, %zero) ({ADD})
              {{window_dimensions = array<i64: {2**32}, {2**32}>,
                padding = dense<{2**31 - 1}> : tensor<2x2xi64>}}
              : (tensor<2x2xf32>, $F) -> tensor<1x1xf32>""",
            "the window .* exceeds the limit",
        ),
    ],
)
def test_what_no_kernel_can_run_is_refused(body, cause):
    with pytest.raises(tenon.Error, match=cause):
        compiled("$V", f"{body} %r = stablehlo.negate %x : $V")


def test_small_pieces_joined_out_of_order():
    """LLVM 22's SROA misplaces such stores, unless the CPU plugin steers it away."""
    program = tenon.compile("""
      func.func @main(%a: tensor<4x2xi32>, %b: tensor<4x2xi32>) -> tensor<4x6xi32> {
        %c = stablehlo.concatenate %a, %b, %a, dim = 1
            : (tensor<4x2xi32>, tensor<4x2xi32>, tensor<4x2xi32>) -> tensor<4x6xi32>
        %r = stablehlo.multiply %c, %c : tensor<4x6xi32>
        return %r : tensor<4x6xi32>
      }""")
    a, b = np.arange(16, dtype=np.int32).reshape(2, 4, 2)
    assert_array_equal(program(a, b)[0], np.hstack([a, b, a]) ** 2)
