#include "core/reference/evaluate.h"
#include "tests/import/support.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;
using Numbers = std::vector<double>;

// The body starts on line 3.
std::string Module(absl::string_view body, absl::string_view header = "") {
  return absl::StrCat("HloModule m", header, "\nENTRY e {\n", body, "\n}\n");
}

// The elements of all results of a module without parameters.
Numbers Results(const std::string& text) {
  const absl::StatusOr<Program> program = ReadProgram(text, "in");
  EXPECT_EQ(program.status(), absl::OkStatus());
  if (!program.ok()) return {};
  Numbers numbers;
  const auto results = reference::Evaluate(*program->main, {}).value();
  for (const Literal& result : results) {
    for (int64_t i = 0; i < result.shape().elements(); ++i) numbers.push_back(result.DoubleAt(i));
  }
  return numbers;
}

constexpr char kShort[] = R"(HloModule m
sum { a = f32[] parameter(0)
  b = f32[] parameter(1)
  c = f32[] add(a, b) }
main { x = f32[2] parameter(0)
  zero = f32[] constant(0)
  pair = (f32[], f32[2]) tuple(zero, x)
  again = f32[2] get-tuple-element(pair), index=1
  total = f32[] reduce(again, zero), dimensions={0}, to_apply=sum })";

TEST(HloTest, LongFormReadsAsShortForm) {
  constexpr char kLong[] = R"(// A dump.
HloModule m, is_scheduled=true, frontend_attributes={note="a } b", k={"x":[1]}}

%sum (a: f32[], b: f32[]) -> f32[] {
  %b = f32[] parameter(1), sharding={devices=[1]<=[1]}
  %a = f32[] parameter(0)  // Don't mind the order.
  ROOT %c = f32[] add(f32[] %a, f32[] %b), backend_config={"outer":[]}
  %unused = f32[] negate(%c)
}, execution_thread="main"

ENTRY %main (x: f32[2]) -> f32[] {
  %x = f32[2]{0:T(128)S(1)} parameter(0)
  %zero = f32[]{:T(128)} constant(0)
  %pair = (f32[], /*index=1*/f32[2]{0}) tuple(f32[] %zero, f32[2]{0} %x)
  %again = f32[2]{0} get-tuple-element((f32[], f32[2]{0}) %pair), index=1/* last */
  ROOT %total = f32[] reduce(%again, %zero), dimensions={0}, to_apply=%sum
})";
  const std::string expected = Reprint(kShort);
  EXPECT_THAT(expected, HasSubstr("stablehlo.reduce"));
  EXPECT_EQ(Reprint(kLong), expected);
  EXPECT_EQ(Reprint("\xEF\xBB\xBF" + absl::StrReplaceAll(kLong, {{"\n", "\r\n"}})), expected);
}

TEST(HloTest, HeaderGivesLayoutsAndAliases) {
  const absl::StatusOr<Program> program = ReadProgram(
      Module(R"(p = (s32[], f32[2,3]) parameter(0)
                q = s32[] parameter(1)
                x = f32[2,3] get-tuple-element(p), index=1
                r = (s32[], f32[2,3]) tuple(q, x))",
             ", input_output_alias={ {1}: (0, {1}, may-alias) }, buffer_donor={ (1, {}) }, "
             "entry_computation_layout={((s32[], f32[2,3]{0,1}), s32[])->(s32[], f32[2,3]{1,0})}"),
      "in");
  ASSERT_EQ(program.status(), absl::OkStatus());
  const std::vector<Port>& parameters = program->signature.parameters;
  ASSERT_EQ(parameters.size(), 3);
  EXPECT_FALSE(parameters[0].donated);
  EXPECT_THAT(parameters[1].shape.minor_to_major, ElementsAre(0, 1));
  EXPECT_EQ(parameters[1].aliased_result, 1);
  EXPECT_TRUE(parameters[2].donated);
  EXPECT_EQ(parameters[2].name, "q");
  EXPECT_TRUE(program->signature.results[1].shape.minor_to_major.empty());
}

TEST(HloTest, Constants) {
  EXPECT_THAT(Results(Module("c = (f8e5m2[2], pred[2], u4[], f32[0,2]) "
                             "constant(({-inf, 1.5}, {true, 0}, 15, {}))")),
              ElementsAre(-std::numeric_limits<double>::infinity(), 1.5, 1, 0, 15));
  EXPECT_THAT(Results(Module("c = c64[1] constant({(nan(0x1), -2e1)})\n i = f32[1] imag(c)")),
              ElementsAre(-20));
}

TEST(HloTest, BitcastKeepsTheBytes) {
  const std::string x = "x = u8[2,3]{0,1} constant({{1, 2, 3}, {4, 5, 6}})\n";
  EXPECT_THAT(Results(Module(x + "y = u8[6]{0} bitcast(x)")), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(Results(Module(x + "y = u8[3,2]{0,1} bitcast(x)")), ElementsAre(1, 5, 4, 3, 2, 6));
  EXPECT_THAT(Results(Module(x + "y = u16[3] bitcast(x)")), ElementsAre(0x401, 0x502, 0x603));
}

TEST(HloTest, TopKOfEitherEnd) {
  const std::string top = "x = s32[3] constant({5, -7, 6})\n t = (s32[2], s32[2]) topk(x), k=2";
  EXPECT_THAT(Results(Module(top + ", largest=true")), ElementsAre(6, 5, 2, 0));
  EXPECT_THAT(Results(Module(top + ", largest=false")), ElementsAre(-7, 5, 1, 0));
}

TEST(HloTest, EachBranchGetsItsOwnOperand) {
  constexpr char kText[] = R"(HloModule m
    same { x = s32[] parameter(0) }
    minus { x = s32[] parameter(0)  y = s32[] negate(x) }
    e { p = pred[] constant($P)  a = s32[] constant(1)  b = s32[] constant(2)
        c = s32[] conditional(p, a, b), true_computation=same, false_computation=minus })";
  EXPECT_THAT(Results(absl::StrReplaceAll(kText, {{"$P", "true"}})), ElementsAre(1));
  EXPECT_THAT(Results(absl::StrReplaceAll(kText, {{"$P", "false"}})), ElementsAre(-2));
}

TEST(HloTest, MetadataGivesLocations) {
  const std::string body = "x = f32[] parameter(0)\ny = f32[] not(x), metadata=";
  EXPECT_THAT(Reprint(Module(body + R"({source_file="a.py" source_line=7 source_column=2})")),
              StartsWith("stablehlo.not at a.py:7:2: "));
  EXPECT_THAT(Reprint(Module(body + "{stack_frame_id=4}", R"(
                FileNames 2 "b.py" FunctionNames 1 "f"
                FileLocations 3 {file_name_id=2 function_name_id=1 line=9 column=1}
                StackFrames 4 {file_location_id=3 parent_frame_id=1})")),
              StartsWith("stablehlo.not at b.py:9:1: "));
}

TEST(HloTest, ErrorsNameTheirCauseAndPlace) {
  const std::pair<std::string, std::string> kCases[] = {
      {"y = f32[] abs(z)", "in:4:15: the value z is not defined"},
      {"x = f32[] constant(1)", "in:4:1: the value x is already defined"},
      {"y = f32[] parameter(2)", "in:4:1: the parameters must be numbered from 0 to 1"},
      {"y = f32[9] constant({...})", "in:4:21: the constant's elements are left out"},
      {"y = f32[2] constant({1})", "in:4:21: expected 2 elements"},
      {"y = f32[2]{1} copy(x)", "in:4:11: a layout must list each axis once"},
      {"y = f32[<=2] parameter(1)", "dynamic dimension"},
      {"y = f32[3] copy(x)", "at in:4:1: its results are (tensor<2xf32>)"},
      {"y = f32[3] bitcast(x)", "at in:4:1: "},
      {"y = f32[2] call(x), to_apply=f", "in:4:30: the computation f is not defined"},
      {"y = f32[2] call(x), to_apply=e", "recursion is not supported"},
      {"y = f32[2] fusion(x)", "in:4:1: fusion: the attribute calls is missing"},
      {"y = f32[] get-tuple-element(x), index=0", "expected a tuple that has an element 0"},
      {"y = f32[2] pad(x, x), padding=1", "in:4:31: expected padding to be like"},
      {"y = f32[2] ragged-thing(x)", "ragged-thing at in:4:1: this op is not supported"},
      {R"(y = f32[2] copy(x), a="\\\")", "in:4:23: the string is not closed"},
      {"y = f32[2] copy(x), a=\"\n\"", "in:4:23: the string is not closed"},
      {R"(y = f32[3] copy(x), a="\"\\", b="")", "at in:4:1: its results are"},
      {"/* y", "in:4:1: the comment is not closed"},
      {"y = " + std::string(100000, '('), "nesting exceeds the limit"},
      {"y = f32[2] copy(x), a=" + std::string(100000, '{'), "the bracket is not closed"},
  };
  for (const auto& [line, message] : kCases) {
    EXPECT_THAT(Reprint(Module("x = f32[2] parameter(0)\n" + line)), HasSubstr(message));
  }
}

TEST(HloTest, TextThatIsCutShortIsAnError) {
  const absl::string_view text = kShort;
  for (size_t size = text.find("main"); ++size < text.size();) {
    EXPECT_FALSE(ReadProgram(text.substr(0, size), "in").ok()) << size;
  }
}

}  // namespace
}  // namespace tenon
