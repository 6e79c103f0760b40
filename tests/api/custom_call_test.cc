#include <complex>

#include "absl/strings/str_replace.h"
#include "tests/api/client_fixture.h"

namespace tenon {
namespace {

using testing::ElementsAre;

// Doubles a column-major f32[2,3] into a row-major one, and gives its corners as a complex number.
TenonError* Double(void* context, const TenonCustomCall* call) {
  *static_cast<std::string*>(context) = {call->config, call->config_size};
  const TenonShape& shape = call->operand_shapes[0];
  EXPECT_EQ(call->operand_count, 1);
  EXPECT_EQ(call->result_count, 2);
  EXPECT_THAT(std::vector(shape.dims, shape.dims + shape.rank), ElementsAre(2, 3));
  EXPECT_THAT(std::vector(shape.minor_to_major, shape.minor_to_major + 2), ElementsAre(0, 1));
  EXPECT_EQ(call->result_shapes[0].minor_to_major, nullptr);
  EXPECT_EQ(call->result_shapes[1].type, TENON_TYPE_C64);
  EXPECT_EQ(call->result_shapes[1].rank, 0);
  const auto* x = static_cast<const float*>(call->operands[0]);
  if (x[0] < 0) return tenon_error_create(TENON_OUT_OF_RANGE, "it starts below zero");
  for (int i = 0; i < 6; ++i) static_cast<float*>(call->results[0])[i] = 2 * x[i % 3 * 2 + i / 3];
  *static_cast<std::complex<float>*>(call->results[1]) = {x[0], x[5]};
  return nullptr;
}

constexpr char kStablehlo[] = R"(
  func.func @main(%flat: tensor<6xf32>) -> (tensor<2x3xf32>, tensor<complex<f32>>) {
    %x = stablehlo.reshape %flat : (tensor<6xf32>) -> tensor<2x3xf32>
    %r:2 = stablehlo.custom_call @double(%x) {backend_config = "a\00b",
        operand_layouts = [dense<[0, 1]> : tensor<2xindex>],
        result_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<> : tensor<0xindex>]}
        : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<complex<f32>>)
    return %r#0, %r#1 : tensor<2x3xf32>, tensor<complex<f32>>
  })";

constexpr char kHlo[] = R"(HloModule m
  main {
    flat = f32[6] parameter(0)
    x = f32[2,3] reshape(flat)
    r = (f32[2,3]{1,0}, c64[]) custom-call(x), custom_call_target="double",
        operand_layout_constraints={f32[2,3]{0,1}}, backend_config="a\000b"
  })";

class CustomCallTest : public ClientFixture, public testing::WithParamInterface<const char*> {
 protected:
  CustomCallTest() {
    client_ = Open({{"plugin", GetParam()}});
    Check(tenon_custom_call_register(GetParam(), "double", Double, &config_));
  }

  Executable Compile(const std::string& text) {
    const Computation computation = Create(tenon_computation_destroy, tenon_computation_read,
                                           text.data(), text.size(), nullptr);
    return Create(tenon_executable_destroy, tenon_compile, client_.get(), 0, computation.get(),
                  nullptr);
  }

  std::vector<Floats> Run(const std::string& text, const Floats& values) {
    const Buffer argument = Upload(values);
    TenonBuffer* const input = argument.get();
    TenonBuffer* outputs[2];
    Check(tenon_execute(Compile(text).get(), &input, 1, nullptr, outputs, 2, nullptr));
    const Buffer first(outputs[0], tenon_buffer_destroy);
    const Buffer second(outputs[1], tenon_buffer_destroy);
    return {Download(first), Download(second)};
  }

  static inline std::string config_;
};

TEST_P(CustomCallTest, GetsShapesLayoutsAndConfig) {
  for (const char* text : {kStablehlo, kHlo}) {
    config_.clear();
    EXPECT_THAT(Run(text, {1, 2, 3, 4, 5, 6}),
                ElementsAre(ElementsAre(2, 4, 6, 8, 10, 12), ElementsAre(1, 6)));
    EXPECT_EQ(config_, std::string("a\0b", 3));
  }
}

TEST_P(CustomCallTest, AnAliasedResultStartsAsItsOperand) {
  const auto clear_first = [](void*, const TenonCustomCall* call) -> TenonError* {
    for (size_t i = 0; i < call->result_count; ++i) *static_cast<float*>(call->results[i]) = 0;
    return nullptr;
  };
  Check(tenon_custom_call_register(GetParam(), "clear", clear_first, nullptr));
  const auto hlo = [](const std::string& aliases) {
    return R"(HloModule m e {
      x = f32[3] parameter(0)
      y = f32[3] negate(x)
      z = f32[2] slice(x), slice={[1:3]}
      t = (f32[2], f32[3]) tuple(z, y)
      r = (f32[3], f32[3]) custom-call(t, x), custom_call_target="clear",
          output_to_operand_aliasing={)" +
           aliases + "} }";
  };
  const std::string stablehlo =
      absl::StrReplaceAll(R"(func.func @main(%x: $V) -> ($V, $V) {
      %y = stablehlo.negate %x : $V
      %t = stablehlo.tuple %x, %y : tuple<$V, $V>
      %r:2 = stablehlo.custom_call @clear(%t, %x) {output_operand_aliases = [
          $A<output_tuple_indices = [0], operand_index = 1, operand_tuple_indices = []>,
          $A<output_tuple_indices = [1], operand_index = 0, operand_tuple_indices = [1]>]}
          : (tuple<$V, $V>, $V) -> ($V, $V)
      return %r#0, %r#1 : $V, $V
    })",
                          {{"$V", "tensor<3xf32>"}, {"$A", "#stablehlo.output_operand_alias"}});
  for (const std::string& text : {stablehlo, hlo("{0}: (1, {}), {1}: (0, {1})")}) {
    EXPECT_THAT(Run(text, {1, 2, 3}), ElementsAre(ElementsAre(0, 2, 3), ElementsAre(0, -2, -3)));
  }
  EXPECT_INVALID(Compile(hlo("{0}: (0, {0})")), "result 0 must alias only one operand, of its own");
  EXPECT_INVALID(Compile(hlo("{0}: (1, {}), {0}: (0, {1})")), "must alias only one operand");
  EXPECT_INVALID(Compile(hlo("{0}: (2, {})")), "there is no such operand");
  EXPECT_INVALID(Compile(absl::StrReplaceAll(stablehlo, {{"= [1]>", "= [2]>"}})),
                 "[0, 2] leads to no array");
}

TEST_P(CustomCallTest, ItsErrorFailsTheRun) {
  EXPECT_FAILS(Run(kHlo, Floats(6, -1)), TENON_OUT_OF_RANGE, ":5:5: it starts below zero");
}

TEST_P(CustomCallTest, BadCallsAreRefusedAtCompileTime) {
  const auto call = [&](const std::string& rest) {
    Compile("HloModule m e { x = f32[2,2] parameter(0) y = f32[2,2] custom-call(x), " + rest + "}");
  };
  Check(tenon_custom_call_register("another", "elsewhere", Double, nullptr));
  EXPECT_FAILS(call("custom_call_target=\"elsewhere\""), TENON_UNIMPLEMENTED,
               "cannot call 'elsewhere': no function of that name is registered for plugin");
  EXPECT_FAILS(call("custom_call_target=\"tenon.claim\""), TENON_UNIMPLEMENTED, "no function");
  EXPECT_INVALID(call("custom_call_target=\"Qr\""), "-> (tensor<2x2xf32>, tensor<2xf32>), got");
  EXPECT_INVALID(call("custom_call_target=\"double\", operand_layout_constraints={f32[4]}"),
                 "the layout [0] does not fit");
}

TEST_P(CustomCallTest, ATargetKeepsItsFunction) {
  EXPECT_FAILS(Check(tenon_custom_call_register(GetParam(), "double", Double, nullptr)),
               TENON_ALREADY_EXISTS, "has another function");
  EXPECT_INVALID(Check(tenon_custom_call_register(GetParam(), "Qr", Double, nullptr)),
                 "Tenon's own");
  EXPECT_INVALID(Check(tenon_custom_call_register(GetParam(), "f", nullptr, nullptr)), "is null");
}

INSTANTIATE_TEST_SUITE_P(Plugins, CustomCallTest, testing::Values("cpu", "sample"));

TEST(ClaimsTest, TheLibraryIsPartOfTheFingerprintWhereItMatters) {
  const auto fingerprint = [](const char* lapack, const std::string& op) {
    const std::string text = "HloModule m e { x = f32[2,2] parameter(0) y = " + op + " }";
    const Computation computation = Create(tenon_computation_destroy, tenon_computation_read,
                                           text.data(), text.size(), nullptr);
    const Executable executable =
        Create(tenon_executable_destroy, tenon_compile,
               Open({{"plugin", "cpu"}, {"lapack", lapack}}).get(), 0, computation.get(), nullptr);
    return std::string(tenon_executable_info(executable.get())->fingerprint);
  };
  const std::string qr = "(f32[2,2], f32[2]) custom-call(x), custom_call_target=\"Qr\"";
  EXPECT_NE(fingerprint("liblapack.so.3", qr), fingerprint("/nonexistent", qr));
  EXPECT_EQ(fingerprint("liblapack.so.3", "f32[2,2] abs(x)"),
            fingerprint("/nonexistent", "f32[2,2] abs(x)"));
}

}  // namespace
}  // namespace tenon
