// Reports, against counts that are derived by hand.
#include <gmock/gmock.h>

#include "c_api/tenon_report.h"
#include "cpp_api/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::StrEq;

using Report = Handle<const TenonReport, tenon_report_destroy>;

Report ReportOn(const Executable& executable) {
  const TenonReport* report = nullptr;
  Check(tenon_report_create(executable.get(), &report));
  return Report(report);
}

class Reports : public testing::Test {
 protected:
  Executable Compile(const std::string& text, bool explain = true) const {
    const TenonReadOptions reading = {sizeof reading, "m.mlir"};
    const TenonCompileOptions options = {.struct_size = sizeof options, .explain = explain};
    return {client_, Computation::Read(text, &reading), 0, &options};
  }

  // The program is one kernel, whose result is %r.
  void ExpectCounts(double flops, double bytes, const std::string& parameters,
                    const std::string& result, const std::string& body) const {
    const Executable executable = Compile("func.func @main(" + parameters + ") -> " + result +
                                          " {" + body + "\nreturn %r : " + result + "}");
    const Report report = ReportOn(executable);
    ASSERT_EQ(report.get()->kernel_count, 1) << body;
    EXPECT_EQ(report.get()->kernels[0]->flops, flops) << body;
    EXPECT_EQ(report.get()->kernels[0]->bytes, bytes) << body;
    EXPECT_EQ(executable.info().flops, flops);
    EXPECT_EQ(executable.info().bytes_accessed, bytes);
  }

  Client client_;
};

TEST_F(Reports, CountFusedOpsButNotTheirIntermediates) {
  ExpectCounts(3 * 1000, 3 * 1000 * 8, "%x: tensor<1000xf64>, %y: tensor<1000xf64>",
               "tensor<1000xf64>", R"(
    %a = stablehlo.multiply %x, %y : tensor<1000xf64>
    %b = stablehlo.add %a, %x : tensor<1000xf64>
    %r = stablehlo.tanh %b : tensor<1000xf64>)");
}

TEST_F(Reports, CountProducts) {
  ExpectCounts(2 * 64 * 96 * 80, 4 * (64 * 96 + 96 * 80 + 64 * 80),
               "%x: tensor<64x96xf32>, %y: tensor<96x80xf32>", "tensor<64x80xf32>", R"(
    %r = stablehlo.dot %x, %y : (tensor<64x96xf32>, tensor<96x80xf32>) -> tensor<64x80xf32>)");
  ExpectCounts(2 * (8 * 8 * 32) * (3 * 3 * 16), 4 * (10 * 10 * 16 + 3 * 3 * 16 * 32 + 8 * 8 * 32),
               "%x: tensor<1x10x10x16xf32>, %k: tensor<3x3x16x32xf32>", "tensor<1x8x8x32xf32>", R"(
    %r = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
        window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x10x10x16xf32>, tensor<3x3x16x32xf32>) -> tensor<1x8x8x32xf32>)");
}

TEST_F(Reports, CountReductionsAndOnlyWhatASliceReads) {
  // One addition for each element, and one for each row's initial value.
  ExpectCounts(50 * 200 + 50, 4 * (50 * 200 + 50), "%x: tensor<50x200xf32>", "tensor<50xf32>", R"(
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
        : (tensor<50x200xf32>, tensor<f32>) -> tensor<50xf32>)");
  ExpectCounts(0, 2 * 100 * 2, "%x: tensor<5000xi16>", "tensor<100xi16>", R"(
    %r = stablehlo.slice %x [7:107] : (tensor<5000xi16>) -> tensor<100xi16>)");
}

constexpr const char* kTwoProducts = R"(
  !matrix = tensor<256x256xf32>
  func.func @main(%x: !matrix) -> !matrix {
    %a = stablehlo.dot %x, %x : (!matrix, !matrix) -> !matrix
    %b = stablehlo.dot %a, %a : (!matrix, !matrix) -> !matrix
    %r = stablehlo.negate %b : !matrix
    return %r : !matrix
  })";

TEST_F(Reports, GiveSourcesEstimatesAndMemory) {
  const Report handle = ReportOn(Compile(kTwoProducts));
  const TenonReport& report = *handle.get();
  ASSERT_EQ(report.kernel_count, 2);
  const TenonKernelReport& second = *report.kernels[1];
  EXPECT_STREQ(second.ops, "dot_general, negate");
  EXPECT_THAT(std::span(second.lines, second.line_count),
              ElementsAre(StrEq("m.mlir:5"), StrEq("m.mlir:6")));
  EXPECT_THAT(std::span(second.inputs, second.input_count), ElementsAre(0));
  EXPECT_GE(second.compute_seconds, second.flops / report.flops_per_second);
  EXPECT_DOUBLE_EQ(second.memory_seconds, second.bytes / report.bytes_per_second);

  EXPECT_EQ(report.peak_bytes, 3 * 256 * 256 * 4);
  std::vector<std::pair<int, int>> holders;
  for (const TenonHolder* holder : std::span(report.holders, report.holder_count))
    holders.emplace_back(holder->kind, holder->index);
  EXPECT_THAT(holders, testing::UnorderedElementsAre(std::pair(TENON_HOLDER_ARGUMENT, 0),
                                                     std::pair(TENON_HOLDER_RESULT, 0),
                                                     std::pair(TENON_HOLDER_TEMPORARY, 0)));
  EXPECT_THROW(ReportOn(Compile(kTwoProducts, /*explain=*/false)), Error);
}

TEST_F(Reports, FollowLoopsAndTimeEachCall) {
  const Executable executable = Compile(R"(
    !matrix = tensor<256x256xf32>
    func.func @main(%x: !matrix) -> !matrix {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %five = stablehlo.constant dense<5> : tensor<i32>
      %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, !matrix cond {
        %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %j = stablehlo.add %i, %one : tensor<i32>
        %z = stablehlo.dot %y, %y : (!matrix, !matrix) -> !matrix
        stablehlo.return %j, %z : tensor<i32>, !matrix
      }
      return %r#1 : !matrix
    })");
  EXPECT_EQ(ReportOn(executable).get()->span_count, 0);
  const Buffer x = Buffer::FromHost(client_, {TENON_TYPE_F32, {256, 256}},
                                    std::vector<float>(size_t{256} * 256, 1.0F / 256));
  for (int run = 0; run < 2; ++run)
    EXPECT_EQ(executable.Run({x})[0].ToHost<float>()[9], 1.0F / 256);

  const Report report = ReportOn(executable);
  const std::span kernels(report.get()->kernels, report.get()->kernel_count);
  const TenonKernelReport& product = *std::ranges::max(kernels, {}, &TenonKernelReport::flops);
  EXPECT_EQ(product.flops, 5 * 2.0 * 256 * 256 * 256);
  EXPECT_EQ(product.calls, 5);
  EXPECT_EQ(product.measured_calls, 5);
  double seconds = 0;
  for (const TenonSpan& span : std::span(report.get()->spans, report.get()->span_count))
    seconds += kernels[span.kernel] == &product ? span.seconds : 0;
  EXPECT_GT(seconds, 0);
  EXPECT_DOUBLE_EQ(seconds, product.measured_seconds);
}

}  // namespace
}  // namespace tenon
