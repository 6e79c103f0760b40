// Ops that the importer builds from others, judged by what they evaluate to.
#include <gtest/gtest.h>

#include "core/import/read_program.h"
#include "core/reference/evaluate.h"

namespace tenon {
namespace {

// The elements of the one result of a function without parameters.
absl::StatusOr<std::vector<double>> Evaluated(const std::string& type, const std::string& body) {
  TENON_ASSIGN_OR_RETURN(
      const Program program,
      ReadProgram("func.func @main() -> " + type + " {" + body + "\nreturn %r : " + type + "}",
                  "t"));
  TENON_ASSIGN_OR_RETURN(const auto results, reference::Evaluate(*program.main, {}));
  std::vector<double> elements(results[0].shape().elements());
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = results[0].DoubleAt(static_cast<int64_t>(i));
  return elements;
}

void ExpectResult(const std::vector<double>& expected, const std::string& type,
                  const std::string& body) {
  const auto result = Evaluated(type, body);
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(*result, expected);
}

TEST(Translation, QuantizedOpsComputeOnWhatTheIntegersMean) {
  ExpectResult({2, -3, 10}, "tensor<3xf32>", R"(
    %x = stablehlo.constant dense<[1.1, -1.4, 90.0]> : tensor<3xf32>
    %q = stablehlo.uniform_quantize %x : (tensor<3xf32>) -> tensor<3x!quant.uniform<u8:f32, 0.5:10>>
    %s = stablehlo.add %q, %q : (tensor<3x!quant.uniform<u8:f32, 0.5:10>>,
        tensor<3x!quant.uniform<u8:f32, 0.5:10>>) -> tensor<3x!quant.uniform<i8<-10:10>:f32, 1.0>>
    %r = stablehlo.uniform_dequantize %s : (tensor<3x!quant.uniform<i8<-10:10>:f32, 1.0>>) -> tensor<3xf32>)");
}

TEST(Translation, WhatTensorFlowLeavesInItsStableHlo) {
  const auto body = [](const std::string& size) {
    return R"(
      %x = stablehlo.constant dense<[0.0, -30.0]> : tensor<2xf32>
      %c = mhlo.copy %x : tensor<2xf32>
      %e = mhlo.erf %c : tensor<2xf32>
      %n = stablehlo.constant dense<)" +
           size + R"(> : tensor<i32>
      %r = stablehlo.set_dimension_size %e, %n, dim = 0
          : (tensor<2xf32>, tensor<i32>) -> tensor<2xf32>)";
  };
  ExpectResult({0, -1}, "tensor<2xf32>", body("2"));
  EXPECT_TRUE(absl::IsUnimplemented(Evaluated("tensor<2xf32>", body("1")).status()));
}

TEST(Translation, MovingQuantizedElementsKeepsTheirIntegers) {
  ExpectResult({2000000001, 16777217}, "tensor<2xi32>", R"(
    %x = stablehlo.constant dense<[16777217, 2000000001]> : tensor<2xi32>
    %q = stablehlo.bitcast_convert %x : (tensor<2xi32>) -> tensor<2x!quant.uniform<i32:f32, 0.3>>
    %m = stablehlo.reverse %q, dims = [0] : tensor<2x!quant.uniform<i32:f32, 0.3>>
    %r = stablehlo.bitcast_convert %m : (tensor<2x!quant.uniform<i32:f32, 0.3>>) -> tensor<2xi32>)");
}

TEST(Translation, ShapesFoldThroughNegativeNumbers) {
  // -7 / 2 * sign(-7) + abs(-7 % 2) is 4.
  ExpectResult({0, 1, 2, 3}, "tensor<?xi32>", R"(
    %a = stablehlo.constant dense<-7> : tensor<1xi32>
    %b = stablehlo.constant dense<2> : tensor<1xi32>
    %quotient = stablehlo.divide %a, %b : tensor<1xi32>
    %sign = stablehlo.sign %a : tensor<1xi32>
    %three = stablehlo.multiply %quotient, %sign : tensor<1xi32>
    %rest = stablehlo.remainder %a, %b : tensor<1xi32>
    %one = stablehlo.abs %rest : tensor<1xi32>
    %size = stablehlo.add %three, %one : tensor<1xi32>
    %r = stablehlo.dynamic_iota %size, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>)");
}

TEST(Translation, ComputedShapesFold) {
  ExpectResult({0, -1, -2, -3}, "tensor<?xi32>", R"(
    %two = stablehlo.constant dense<2> : tensor<i64>
    %nine = stablehlo.constant dense<9> : tensor<i64>
    %quotient = stablehlo.divide %nine, %two : tensor<i64>
    %one = stablehlo.remainder %nine, %two : tensor<i64>
    %four = stablehlo.multiply %quotient, %one : tensor<i64>
    %shape = stablehlo.reshape %four : (tensor<i64>) -> tensor<1xi64>
    %i = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>
    %r = stablehlo.negate %i : tensor<?xi32>)");
}

TEST(Translation, RngRefusesAShapeThatIsNotItsResults) {
  const auto result = Evaluated("tensor<3xf32>", R"(
    %a = stablehlo.constant dense<0.0> : tensor<f32>
    %shape = stablehlo.constant dense<-4> : tensor<1xi64>
    %r = stablehlo.rng %a, %a, %shape, distribution = NORMAL
        : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<3xf32>)");
  EXPECT_NE(result.status().message().find("its shape operand is [-4]"), std::string::npos);
}

TEST(Translation, ACustomCallWhoseLayoutsWouldBeLostIsRefused) {
  const auto result = Evaluated("tensor<f32>", R"(
    %r = "stablehlo.custom_call"() {call_target_name = "f", output_axes = array<i64: 0, 1>}
        : () -> tensor<f32>)");
  EXPECT_NE(result.status().message().find("'output_axes'"), std::string::npos);
}

TEST(Translation, ChloBroadcastsAsNumPyDoes) {
  ExpectResult({11, 12, 21, 22}, "tensor<2x2xi32>", R"(
    %a = stablehlo.constant dense<[[10], [20]]> : tensor<2x1xi32>
    %b = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
    %r = chlo.broadcast_add %a, %b : (tensor<2x1xi32>, tensor<2xi32>) -> tensor<2x2xi32>)");
}

TEST(Translation, RaggedDotGivesEachRowItsGroupsMatrix) {
  ExpectResult({10, 200, 300, 0}, "tensor<4x1xi32>", R"(
    %x = stablehlo.constant dense<[[1], [2], [3], [4]]> : tensor<4x1xi32>
    %w = stablehlo.constant dense<[[[10]], [[100]]]> : tensor<2x1x1xi32>
    %sizes = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
    %r = "chlo.ragged_dot"(%x, %w, %sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
        lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1],
        lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}
        : (tensor<4x1xi32>, tensor<2x1x1xi32>, tensor<2xi32>) -> tensor<4x1xi32>)");
}

TEST(Translation, ScanCarriesInEitherDirection) {
  ExpectResult({6, 5, 3}, "tensor<3xi32>", R"(
    %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %r, %total = chlo.scan(%x) inits(%zero) dimension=0 attributes {is_reverse = true} {
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %sum = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %sum, %sum : tensor<i32>, tensor<i32>
    } : (tensor<3xi32>, tensor<i32>) -> (tensor<3xi32>, tensor<i32>))");
}

}  // namespace
}  // namespace tenon
