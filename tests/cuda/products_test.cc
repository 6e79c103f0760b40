// Matrix products on the CUDA plugin: which go to cuBLASLt, and which round to TF32.
#include <cublas_api.h>

#include <algorithm>

#include "tests/cuda/client_fixture.h"

namespace tenon::test {
namespace {

using testing::HasSubstr;

constexpr float kWhole = 1 + 0x1p-14F;
constexpr float kRounded = 1;

std::string Algorithm(const std::string& type, int products) {
  return absl::Substitute(R"(, algorithm = <lhs_precision_type = $0, rhs_precision_type = $0,
      accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
      num_primitive_operations = $1, allow_imprecise_accumulation = false>)",
                          type, products);
}

Dot Product(int64_t rows, int64_t depth, int64_t columns, const std::string& precision = "") {
  return {
      {rows, depth}, {depth, columns}, {rows, columns}, "contracting_dims = [1] x [0]" + precision};
}

// What the product makes of kWhole times one.
float FirstTerm(const Client& client, const Dot& dot, bool allow_tf32) {
  Floats argument(dot.Argument().size());
  argument[0] = kWhole;
  argument[Dot::Count(dot.lhs)] = 1;
  return Download(Call(Compile(client, dot.Text(), 0, {.allow_tf32 = allow_tf32}),
                       Upload(client, argument)))[0];
}

TEST_F(Gpu, LargeDotsOfEveryLayoutAndTypeGoToTheLibrary) {
  const char* const batched = "batching_dims = [1] x [0], contracting_dims = [2] x [2]";
  const std::vector<Dot> dots = {
      kPlainDot,
      {{128, 256}, {128, 320}, {256, 320}, "contracting_dims = [0] x [0]", "bf16"},
      {{256, 128}, {320, 128}, {256, 320}, "contracting_dims = [1] x [1]", "f16"},
      {{129, 255}, {321, 129}, {255, 321}, "contracting_dims = [0] x [1]", "f64"},
      {{95, 9, 101}, {9, 99, 101}, {9, 95, 99}, batched, "bf16", "f32"},
      {{96, 9, 100}, {9, 99, 100}, {9, 96, 99}, batched, "f32", "f16"},
      {{4, 64, 8, 16}, {16, 8, 320}, {4, 64, 320}, "contracting_dims = [3, 2] x [0, 1]"},
      {{4, 128, 64}, {128, 320}, {4, 64, 320}, "contracting_dims = [1] x [0]"},
      {{96, 100, 9},
       {100, 99, 9},
       {9, 96, 99},
       "batching_dims = [2] x [2], contracting_dims = [1] x [0]"}};
  const Counter products("cublasLtMatmul");
  for (const Dot& dot : dots) ExpectAsOnCpu(dot);
  ExpectAsOnCpu({{16, 32}, {32, 8}, {16, 8}, "contracting_dims = [1] x [0]"});
  REQUIRE_STANDIN();
  EXPECT_EQ(products(), dots.size());
}

TEST_F(Gpu, OnlyACallerWhoAllowsItGetsTf32) {
  const auto first_term = [&](const std::string& precision, bool allow_tf32) {
    return FirstTerm(gpu_, Product(256, 128, 320, precision), allow_tf32);
  };
  EXPECT_EQ(first_term("", false), kWhole);
  EXPECT_EQ(first_term(", precision = [HIGHEST, DEFAULT]", true), kWhole);
  EXPECT_EQ(first_term(Algorithm("f32", 1), true), kWhole);
  EXPECT_EQ(first_term(Algorithm("tf32", 3), true), kWhole);
  EXPECT_EQ(FirstTerm(cpu_, Product(256, 128, 320), true), kWhole);
  REQUIRE_STANDIN();  // The real library may keep more digits than it must.
  EXPECT_EQ(first_term("", true), kRounded);
  EXPECT_EQ(first_term(", precision = [HIGH, HIGH]", false), kRounded);
  EXPECT_EQ(first_term(Algorithm("tf32", 1), false), kRounded);
}

TEST_F(Gpu, NeitherTheBatchNorTheLibraryDecidesOnTf32) {
  REQUIRE_STANDIN();
  for (const int64_t batch : {1, 127, 128}) {
    EXPECT_EQ(FirstTerm(gpu_, Product(batch, 256, 256), true), kRounded) << batch;
    EXPECT_EQ(FirstTerm(gpu_, Product(256, 256, batch), true), kRounded) << batch;
  }
  for (const int64_t batch : {1, 16384}) {
    EXPECT_EQ(FirstTerm(gpu_, Product(8 * batch, 8, 8), true), kWhole) << batch;
    const Dot with_vector = {{batch, 64}, {64}, {batch}, "contracting_dims = [1] x [0]"};
    EXPECT_EQ(FirstTerm(gpu_, with_vector, true), kWhole) << batch;
  }
  gpu_ = Open({kCuda, {"cublaslt", "off"}});
  EXPECT_EQ(FirstTerm(gpu_, Product(128, 256, 256), true), kRounded);
}

TEST_F(Gpu, KernelsServeWhereTheLibraryHasNoAlgorithm) {
  REQUIRE_STANDIN();
  const Counter products("cublasLtMatmul");
  FailCall("cublasLtMatmulAlgoGetHeuristic", 0, CUBLAS_STATUS_NOT_SUPPORTED);
  ExpectAsOnCpu(kPlainDot);
  EXPECT_EQ(products(), 0);
}

TEST_F(Gpu, KernelsServeWhereTheLibraryRejectsTheQuestion) {
  REQUIRE_STANDIN();
  const Counter products("cublasLtMatmul");
  FailCall("cublasLtMatmulAlgoGetHeuristic", 0, CUBLAS_STATUS_INVALID_VALUE);
  ExpectAsOnCpu(kPlainDot);
  EXPECT_EQ(products(), 0);
}

TEST_F(Gpu, TheLibrarysWorkspaceIsNotCountedAsTraffic) {
  const Executable product = Compile(gpu_, kPlainDot.Text());
  EXPECT_LT(tenon_executable_info(product.get())->bytes_accessed, 2e6);
}

TEST_F(Gpu, KernelsServeWithoutCublasAfterOneWarning) {
  gpu_ = Open({kCuda, {"cublaslt", "/nonexistent/libcublasLt.so"}});
  Dot other = kPlainDot;
  other.type = "bf16";
  testing::internal::CaptureStderr();
  ExpectAsOnCpu(kPlainDot);
  Compile(gpu_, other.Text());
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, HasSubstr("slow without cuBLASLt (/nonexistent"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
}

}  // namespace
}  // namespace tenon::test
