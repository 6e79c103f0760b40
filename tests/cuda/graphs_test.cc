// Which work of a program becomes CUDA graphs.
#include <cuda.h>

#include "tests/cuda/client_fixture.h"

namespace tenon::test {
namespace {

// A counted loop that takes a square matrix `%x` to `%y`.
std::string Loop(int trips, const char* body) {
  return absl::Substitute(R"(
    !m = tensor<256x256xf32>
    func.func @main(%flat: tensor<65536xf32>) -> tensor<65536xf32> {
      %start = stablehlo.reshape %flat : (tensor<65536xf32>) -> !m
      %rows = stablehlo.iota dim = 0 : !m
      %columns = stablehlo.iota dim = 1 : !m
      %diagonal = stablehlo.compare EQ, %rows, %columns : (!m, !m) -> tensor<256x256xi1>
      %identity = stablehlo.convert %diagonal : (tensor<256x256xi1>) -> !m
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %end:2 = stablehlo.while(%i = %zero, %x = %start) : tensor<i32>, !m
      cond {
        %trips = stablehlo.constant dense<$0> : tensor<i32>
        %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %one = stablehlo.constant dense<1> : tensor<i32>
        %next = stablehlo.add %i, %one : tensor<i32>
        $1
        stablehlo.return %next, %y : tensor<i32>, !m
      }
      %result = stablehlo.reshape %end#1 : (!m) -> tensor<65536xf32>
      return %result : tensor<65536xf32>
    })",
                          trips, body);
}

constexpr int kTrips = 11;

// Each trip adds 2 to the diagonal.
void RunLoopWithProduct(const Client& client) {
  const std::string loop = Loop(kTrips, R"(
      %sum = stablehlo.add %x, %identity : !m
      %same = stablehlo.dot %sum, %identity : (!m, !m) -> !m
      %less = stablehlo.negate %identity : !m
      %y = stablehlo.subtract %same, %less : !m)");
  const Floats result = Evaluate(client, loop, Floats(65536, 1));
  for (int i = 0; i < 65536; ++i) ASSERT_EQ(result[i], i % 257 == 0 ? 1 + 2 * kTrips : 1) << i;
}

TEST_F(Gpu, ATripOfKernelsAndProductsIsOneLaunchAndReadsNothingBack) {
  const Counter reads("cuMemcpyDtoHAsync");
  const Counter captures("cuStreamBeginCapture");
  const Counter products("cublasLtMatmul");
  const Counter graphs("cuGraphLaunch");
  RunLoopWithProduct(gpu_);
  REQUIRE_STANDIN();
  EXPECT_EQ(reads(), 1);
  EXPECT_EQ(captures(), 1);
  EXPECT_EQ(products(), 2);  // The first trip's, and the capture.
  EXPECT_EQ(graphs(), kTrips - 1);
}

TEST_F(Gpu, AUserMayForbidCaptures) {
  const Counter captures("cuStreamBeginCapture");
  const Counter products("cublasLtMatmul");
  RunLoopWithProduct(Open({kCuda, {"cuda_capture", "0"}}));
  REQUIRE_STANDIN();
  EXPECT_EQ(captures(), 0);
  EXPECT_EQ(products(), kTrips);
}

TEST_F(Gpu, ASpoiltCaptureIsTriedAgain) {
  REQUIRE_STANDIN();
  for (const char* function :
       {"cuStreamBeginCapture", "cublasLtMatmul", "cuGraphAddChildGraphNode"}) {
    const Counter graphs("cuGraphLaunch");
    FailCall(function, function == std::string("cublasLtMatmul") ? 2 : 1,
             CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    RunLoopWithProduct(Open({kCuda}));
    EXPECT_EQ(graphs(), kTrips - 2) << function;
  }
}

// The transpose makes the loop exchange its slots, and an odd number of trips is left over.
TEST_F(Gpu, ASmallBodyIsUnrolledIntoAGraph) {
  const std::string loop = Loop(67, R"(
      %turned = stablehlo.transpose %x, dims = [1, 0] : (!m) -> !m
      %y = stablehlo.add %turned, %rows : !m)");
  Floats argument(65536);
  std::iota(argument.begin(), argument.end(), 0.0F);
  const Counter graphs("cuGraphLaunch");
  const Counter kernels("cuLaunchKernel");
  EXPECT_TRUE(Evaluate(gpu_, loop, argument) == Evaluate(cpu_, loop, argument));
  REQUIRE_STANDIN();
  EXPECT_EQ(graphs(), 7);
  EXPECT_LT(kernels(), 30);
}

}  // namespace
}  // namespace tenon::test
