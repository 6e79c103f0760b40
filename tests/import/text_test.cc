#include <set>

#include "core/import/source_module.h"
#include "tests/import/support.h"

namespace tenon {
namespace {

using ::testing::StartsWith;

std::string Repeat(absl::string_view text, int count) {
  std::string repeated;
  for (int i = 0; i < count; ++i) absl::StrAppend(&repeated, text);
  return repeated;
}

// A function of `parameters` that gives %r, which `body` defines on line 2.
std::string Main(absl::string_view parameters, absl::string_view result, absl::string_view body) {
  return Expand(absl::StrCat("func.func @main(", parameters, ") -> ", result, " {\n", body,
                             "\nreturn %r : ", result, "\n}\n"));
}

std::string Constant(absl::string_view value, absl::string_view type, absl::string_view rest = "") {
  return Reprint(absl::StrCat(
      Main("", type, absl::StrCat("%r = stablehlo.constant ", value, " : ", type)), rest));
}

// Expects `body` to import as `normal_form` does.
void ExpectSame(absl::string_view parameters, absl::string_view result, absl::string_view body,
                absl::string_view normal_form) {
  const std::string expected = Reprint(Main(parameters, result, normal_form));
  ASSERT_THAT(expected, StartsWith("module"));
  EXPECT_EQ(Reprint(Main(parameters, result, body)), expected);
}

TEST(TextTest, LineEndsAByteOrderMarkAndCommentsChangeNothing) {
  const std::string text = TestData("ops.mlir");
  const std::string clean = Reprint(text, {.locations = true});
  ASSERT_THAT(clean, StartsWith("module"));
  for (const char* line_end : {"\r\n", "\r", "\t// \"{ %x\n"}) {
    const std::string saved = "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", line_end}});
    EXPECT_EQ(Reprint(saved, {.locations = true}), clean);
  }
  EXPECT_EQ(Reprint("\xFF\xFEm"), "in:1:1: the text is UTF-16; save it as UTF-8");
}

TEST(TextTest, ReadsTheGenericFormOfModulesAndAliases) {
  EXPECT_EQ(Reprint(Expand(R"(!t = $V
    #one = dense<1.0> : !t
    "builtin.module"() ({
      "func.func"() <{function_type = () -> !t, sym_name = "only"}> ({
        %0 = "stablehlo.constant"() <{value = #one}> : () -> !t
        "func.return"(%0) : (!t) -> ()
      }) : () -> ()
    }) : () -> ())")),
            Constant("dense<1.0>", "$V"));
}

TEST(TextTest, ReadsEveryFormOfConstant) {
  const std::string pair = Constant("dense<[1.0, -2.0]>", "$V");
  EXPECT_THAT(pair, HasSubstr("dense<[1.0, -2.0]>"));
  EXPECT_EQ(Constant("dense<[0x3F800000, -0.2e+1]>", "$V"), pair);
  EXPECT_EQ(Constant("dense<\"0x0000803F000000C0\">", "$V"), pair);
  EXPECT_EQ(Constant("dense_resource<w>", "$V",
                     R"({-# dialect_resources: {builtin: {w: "0x040000000000803F000000C0"}} #-})"),
            pair);
  EXPECT_THAT(Constant("dense<\"0x05\">", "tensor<3xi1>"), HasSubstr("[true, false, true]"));
  EXPECT_THAT(Constant("dense<[255, -128]>", "tensor<2xi8>"), HasSubstr("[-1, -128]"));
  EXPECT_THAT(Constant("dense<>", "tensor<0x3xf32>"), HasSubstr("dense<>"));
  EXPECT_THAT(Constant("dense<7>", "tensor<1000000x1000000xi32>"), HasSubstr("dense<7>"));
}

TEST(TextTest, RefusesConstantsThatDoNotFitTheirType) {
  EXPECT_EQ(Constant("dense<256>", "tensor<i8>"), "in:2:31: 256 is not a value of type i8");
  EXPECT_EQ(Constant("dense<-1>", "tensor<ui8>"), "in:2:31: -1 is not a value of type ui8");
  EXPECT_EQ(Constant("dense<[1.0]>", "$V"),
            "in:2:31: expected 2 elements along axis 0 of tensor<2xf32>, got 1");
  EXPECT_THAT(Constant("dense<\"0x0000\">", "$V"), HasSubstr("2 bytes do not make tensor<2xf32>"));
  EXPECT_THAT(Constant("dense_resource<__elided__>", "$V"), HasSubstr("no data for the resource"));
}

TEST(TextTest, ErrorsGiveThePlaceAndTheCause) {
  const auto error = [](absl::string_view body) { return Reprint(Main("%x: $F", "$F", body)); };
  EXPECT_EQ(error("%r = stablehlo.add %x, %y : $F"), "in:2:24: the value %y is not defined");
  EXPECT_EQ(error("%x = stablehlo.abs %x : $F"), "in:2:1: the value %x is already defined");
  EXPECT_EQ(error("%r = stablehlo.abs %x $F"), "in:2:23: expected ':', found 'tensor<f32>'");
  EXPECT_EQ(error("%r = math.cos %x : $F"), "in:2:6: the op math.cos is not supported");
  EXPECT_EQ(error("%r = stablehlo.frob %x : $F"),
            "stablehlo.frob at in:2:1: this op is not supported");
  EXPECT_EQ(error("%r = stablehlo.not %x : $F"),
            "stablehlo.not at in:2:1: expected integer or boolean operands, got tensor<f32>");
  EXPECT_THAT(error("%r = stablehlo.abs %x : ($I) -> $F"), HasSubstr("declared as tensor<i32>"));
  EXPECT_THAT(error("%r = stablehlo.concatenate %x : ($F) -> $F"),
              HasSubstr("dimension is missing"));
  EXPECT_THAT(error("%r = call @main(%x) : ($F) -> $F"), HasSubstr("recursion is not supported"));
  EXPECT_THAT(Reprint(Main("%r: tensor<?xf32>", "tensor<?xf32>", "")),
              HasSubstr("tensor<?xf32>, which has a dynamic dimension"));
  EXPECT_EQ(Reprint(""), "in: there is no function @main");
}

TEST(TextTest, AnOpIsLocatedAtTheInnermostLineOfTheUsersSource) {
  const std::string text = Main("%x: $F", "$F", "%r = stablehlo.not %x : $F loc(#op)");
  EXPECT_THAT(Reprint(text + R"(
    #op = loc(fused<"note">[unknown, "jit(f)/not"(callsite(#inner at "train.py":1:1))])
    #inner = loc("f"("model.py":12:8 to 13:2)))"),
              StartsWith("stablehlo.not at model.py:12:8: "));
  EXPECT_THAT(Reprint(text + "#op = loc(\"cycle\"(#op))"), StartsWith("stablehlo.not at in:2:1: "));
}

TEST(TextTest, RefusesDeepNestingOfEveryKind) {
  constexpr int kDeep = 100000;
  // Each function is imported from @main before the next one calls it, or only through the chain.
  std::string functions = "func.func @f0() { return }\n";
  std::string calls;
  for (int i = 0; i < 2 * source::kMaxNesting; ++i) {
    const std::string call =
        absl::StrCat("stablehlo.custom_call @effect() {has_side_effect} : () -> ()\n", "call @f", i,
                     "() : () -> ()\n");
    absl::StrAppend(&functions, "func.func @f", i + 1, "() {", call, "return }\n");
    calls += call;
  }
  const std::string last_call = calls.substr(calls.rfind("call @f"));
  for (const std::string& text :
       {Repeat("module {", kDeep), "#a = " + Repeat("[", kDeep), "!t = " + Repeat("tuple<", kDeep),
        "#l = loc(" + Repeat("callsite(", kDeep),
        absl::StrCat(functions, "func.func @main() {", calls, "return }"),
        absl::StrCat(functions, "func.func @main() {", last_call, "return }")}) {
    EXPECT_THAT(Reprint(text), HasSubstr("the limit of 200 levels")) << text.substr(0, 40);
  }
}

TEST(TextTest, EveryTruncationIsAnError) {
  const std::string text = TestData("ops.mlir");
  for (size_t size = 0; size < text.rfind('}'); size += 3) {
    ASSERT_FALSE(ReadProgram(text.substr(0, size), "in").ok()) << size;
  }
}

TEST(NormalFormTest, ALoopCarriesWhatItCapturesButCopiesConstants) {
  ExpectSame("%x: $F, %go: $B", "$F", R"(
    %one = stablehlo.constant dense<1.0> : $F
    %r = stablehlo.while(%y = %x) : $F cond { stablehlo.return %go : $B } do {
      %next = stablehlo.add %y, %one : $F
      stablehlo.return %next : $F
    })",
             R"(
    %r, %same = stablehlo.while(%y = %x, %g = %go) : $F, $B cond { stablehlo.return %g : $B } do {
      %one = stablehlo.constant dense<1.0> : $F
      %next = stablehlo.add %y, %one : $F
      stablehlo.return %next, %g : $F, $B
    })");
}

TEST(NormalFormTest, IfBecomesACaseWhoseSecondBranchIsTheTrueOne) {
  ExpectSame("%p: $B, %x: $F, %y: $F", "$F", R"(
    %r = "stablehlo.if"(%p) ({ stablehlo.return %x : $F }, { stablehlo.return %y : $F }) : ($B) -> $F)",
             R"(
    %i = stablehlo.convert %p : ($B) -> $I
    %r = "stablehlo.case"(%i, %x, %y) ({ ^bb0(%a: $F, %b: $F): stablehlo.return %b : $F },
                                       { ^bb0(%a: $F, %b: $F): stablehlo.return %a : $F })
        : ($I, $F, $F) -> $F)");
}

TEST(NormalFormTest, AScalarRegionMayCaptureOnlyWhatConstantsDetermine) {
  const auto map_to = [](absl::string_view captured) {
    return Reprint(Main("%v: $V, %x: $F", "$V",
                        absl::StrCat(R"(
      %one = stablehlo.constant dense<1.0> : $F
      %known = stablehlo.negate %one : $F
      %r = "stablehlo.map"(%v) ({ ^bb0(%a: $F): stablehlo.return )",
                                     captured, " : $F }) : ($V) -> $V")));
  };
  EXPECT_THAT(map_to("%known"), HasSubstr("\n      %5 = \"stablehlo.negate\"(%4)"));
  EXPECT_THAT(map_to("%x"), HasSubstr("uses an outer value that is not a constant"));
}

TEST(NormalFormTest, OperandsTakeTheTypesAndDimensionsOfTheResult) {
  ExpectSame("%p: $B, %v: $V", "$V", "%r = stablehlo.select %p, %v, %v : $B, $V", R"(
    %all = stablehlo.broadcast_in_dim %p, dims = [] : ($B) -> tensor<2xi1>
    %r = stablehlo.select %all, %v, %v : tensor<2xi1>, $V)");
  ExpectSame("%v: tensor<2xf16>, %x: tensor<f16>", "$F", R"(
    %r = stablehlo.reduce(%v init: %x) applies stablehlo.add across dimensions = [0]
        : (tensor<2xf16>, tensor<f16>) -> $F)",
             R"(
    %w = stablehlo.convert %v : (tensor<2xf16>) -> $V
    %y = stablehlo.convert %x : (tensor<f16>) -> $F
    %r = stablehlo.reduce(%w init: %y) applies stablehlo.add across dimensions = [0] : ($V, $F) -> $F)");
}

TEST(NormalFormTest, LegacyOpsBecomeGeneralOnes) {
  constexpr absl::string_view kFactors = "%m: tensor<3x2xf32>, %v: $V";
  ExpectSame(kFactors, "tensor<3xf32>",
             "%r = stablehlo.dot %m, %v : (tensor<3x2xf32>, $V) -> tensor<3xf32>",
             R"(%r = stablehlo.dot_general %m, %v, contracting_dims = [1] x [0]
                    : (tensor<3x2xf32>, $V) -> tensor<3xf32>)");
  ExpectSame(
      kFactors, "tensor<3x2xf32>",
      R"(%r = stablehlo.einsum %m, %v, config = "ab,b->ab"
                    : (tensor<3x2xf32>, $V) -> tensor<3x2xf32>)",
      R"(%d = stablehlo.dot_general %m, %v, batching_dims = [1] x [0], contracting_dims = [] x []
                    : (tensor<3x2xf32>, $V) -> tensor<2x3xf32>
                %r = stablehlo.transpose %d, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>)");
  ExpectSame("%v: $V", "tensor<2x2xf32>",
             "%r = stablehlo.broadcast %v, sizes = [2] : ($V) -> tensor<2x2xf32>",
             "%r = stablehlo.broadcast_in_dim %v, dims = [1] : ($V) -> tensor<2x2xf32>");
  ExpectSame("%v: $V", "$I", "%r = stablehlo.get_dimension_size %v, dim = 0 : ($V) -> $I",
             "%r = stablehlo.constant dense<2> : $I");
}

TEST(NormalFormTest, KnownCompositesBecomeOps) {
  ExpectSame("%v: $V", "tensor<1xf32>",
             R"(%r, %i = stablehlo.composite "chlo.top_k" %v {decomposition = @unused}
                    : ($V) -> (tensor<1xf32>, tensor<1xi32>))",
             "%r, %i = chlo.top_k(%v, k = 1) : $V -> (tensor<1xf32>, tensor<1xi32>)");
}

TEST(NormalFormTest, ShardingsVanishOnOneDevice) {
  constexpr absl::string_view kBody = R"(
    %0 = sdy.sharding_constraint %v <@mesh, [{"x", ?}]> : $V
    %1 = stablehlo.custom_call @Sharding(%0) {mhlo.sharding = "{replicated}"} : ($V) -> $V
    %r = stablehlo.abs %1 : $V)";
  ExpectSame("%v: $V", "$V", kBody, "%r = stablehlo.abs %v : $V");
  EXPECT_THAT(
      Reprint("module attributes {mhlo.num_partitions = 2} { sdy.mesh @mesh = <[\"x\"=2]>\n" +
              Main("%v: $V", "$V", kBody) + "}"),
      HasSubstr("tenon.sharding"));
}

TEST(SignatureTest, FlattensTuplesAndReadsDonationAndLayouts) {
  const Program program = ReadProgram(Expand(R"(
    func.func @main(%t: tuple<$I, tuple<$F, $V>> {jax.buffer_donor = true},
                    %m: tensor<2x3xf32> {tf.aliasing_output = 1, mhlo.layout_mode = "{0,1}"} loc("m"))
        -> (tuple<$F, $V>, tensor<2x3xf32> {jax.result_info = "out", mhlo.layout_mode = "{1,0}"}) {
      %0 = stablehlo.get_tuple_element %t[1] : (tuple<$I, tuple<$F, $V>>) -> tuple<$F, $V>
      return %0, %m : tuple<$F, $V>, tensor<2x3xf32>
    })"),
                                      "in")
                              .value();
  constexpr ElementType kF32 = ElementType::kF32;
  const Signature expected = {
      {{{ElementType::kI32, {}}, {0, 0}, "", true},
       {{kF32, {}}, {0, 1, 0}, "", true},
       {{kF32, {2}}, {0, 1, 1}, "", true},
       {{kF32, {2, 3}, {0, 1}}, {1}, "m", true, 2}},
      {{{kF32, {}}, {0, 0}}, {{kF32, {2}}, {0, 1}}, {{kF32, {2, 3}}, {1}, "out"}}};
  EXPECT_EQ(program.signature, expected);
  const Values& parameters = program.main->parameters;
  EXPECT_EQ(program.main->results, Values(parameters.begin() + 1, parameters.end()));
}

// A function that applies an elementwise op to scalars of `type`.
std::string Elementwise(const OpInfo& info, absl::string_view type, absl::string_view result) {
  const int others = info.operand_count - 1;
  return Main(absl::StrCat("%x: ", type), result,
              absl::StrCat("%r = \"", info.name, "\"(%x", Repeat(", %x", others), ") : (", type,
                           Repeat(absl::StrCat(", ", type), others), ") -> ", result));
}

TEST(PrinterTest, EveryOpReadsBackAsItWasPrinted) {
  std::vector<std::string> texts = {TestData("ops.mlir"),
                                    Main("%v: $V, %w: tensor<1x2x1xf32>", "$V", R"(
    %0 = "tenon.cumulative"(%v) ({ ^bb0(%a: $F, %b: $F): stablehlo.return %b : $F })
        {dimension = -1, reverse = true} : ($V) -> $V
    %1:2 = chlo.top_k(%0, k = 2) : $V -> ($V, tensor<2xi32>)
    %2 = stablehlo.bitcast_convert %1#0 : ($V) -> tensor<2xui32>
    %runs = "tenon.sort_runs"(%1#1, %2) {run_length = 2, sorted_length = 1}
        : (tensor<2xi32>, tensor<2xui32>) -> tensor<2xi32>
    %keys = stablehlo.convert %runs : (tensor<2xi32>) -> tensor<2xui32>
    %3 = "tenon.sort_order"(%keys) {k = 1} : (tensor<2xui32>) -> tensor<1xi32>
    %seed = "tenon.seed"() : () -> tensor<2xui64>
    %t = stablehlo.iota dim = 0 : tensor<2x2xf32>
    %4:2 = "tenon.dft"(%w, %w, %t) {radices = array<i64: 2>}
        : (tensor<1x2x1xf32>, tensor<1x2x1xf32>, tensor<2x2xf32>)
        -> (tensor<1x2x1xf32>, tensor<1x2x1xf32>)
    %sums = "tenon.sum_runs"(%t, %runs, %runs) ({ ^bb0(%a: $F, %b: $F): stablehlo.return %b : $F })
        : (tensor<2x2xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xf32>
    %square = stablehlo.reshape %sums : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
    %lower = "tenon.factor"(%square) {tenon.claimed_op = 10, tenon.claim_flags = 1}
        : (tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
    %copy:2 = "tenon.keep"(%v) ({ ^bb0(%original: $V): stablehlo.return %original : $V })
        : ($V) -> ($V, tensor<i1>)
    %packed = "tenon.packed"(%v, %copy#0, %copy#1) : ($V, $V, tensor<i1>) -> $V
    %count = stablehlo.constant dense<2> : tensor<i32>
    %fill = stablehlo.constant dense<0.0> : tensor<f32>
    %prefix = "tenon.prefix"(%packed, %count) {dimension = 0} : ($V, tensor<i32>) -> $V
    %filled = "tenon.filled"(%prefix, %count, %fill) {dimension = 0}
        : ($V, tensor<i32>, tensor<f32>) -> $V
    %r = "tenon.row_fusion"(%filled, %3, %4#1, %lower) ({
    ^bb0(%a: $V, %b: tensor<1xi32>, %c: tensor<1x2x1xf32>, %e: tensor<1x2x2xf32>):
      %5 = "tenon.fusion"(%a) ({ ^bb0(%d: $V): stablehlo.return %d : $V }) : ($V) -> $V
      stablehlo.return %5 : $V
    }) {rows = 2} : ($V, tensor<1xi32>, tensor<1x2x1xf32>, tensor<1x2x2xf32>) -> $V)")};
  std::set<std::string> unseen;
  for (int i = 0; i <= static_cast<int>(Opcode::kSend); ++i) {
    const auto opcode = static_cast<Opcode>(i);
    const OpInfo& info = InfoOf(opcode);
    if (opcode != Opcode::kParameter) unseen.insert(absl::StrCat("\"", info.name, "\""));
    if (info.kind != OpKind::kElementwise) continue;
    for (const char* result : {"$F", "$I", "$B", "tensor<complex<f32>>"}) {
      for (const char* type : {"$F", "$I"}) {
        const std::string text = Elementwise(info, type, result);
        if (ReadProgram(text, "in").ok()) texts.push_back(text);
      }
    }
  }
  for (const std::string& text : texts) {
    const std::string printed = Reprint(text, {.locations = true});
    ASSERT_THAT(printed, StartsWith("module"));
    EXPECT_EQ(Reprint(printed, {.locations = true}), printed);
    std::erase_if(unseen,
                  [&](const std::string& name) { return printed.find(name) != printed.npos; });
  }
  EXPECT_THAT(unseen, ::testing::IsEmpty());
}

TEST(PrinterTest, LeavesOutLargeConstantsOnRequest) {
  const std::string printed = Reprint(TestData("ops.mlir"), {.max_constant_elements = 3});
  EXPECT_THAT(printed, HasSubstr("dense_resource<__elided__> : tensor<4xf32>"));
  EXPECT_THAT(printed, HasSubstr("dense<[-8, 7, -1]> : tensor<3xi4>"));
}

}  // namespace
}  // namespace tenon
