// Programs on the CUDA plugin, through the C API.
#include <cublas_api.h>
#include <cuda.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "tests/cuda/client_fixture.h"
#include "tests/scratch_folder.h"

namespace tenon::test {
namespace {

TEST(NoGpu, AClientSaysWhyAndTheCpuStillWorks) {
  EXPECT_FAILS(Open({kCuda, kNoDriver}), TENON_UNAVAILABLE,
               "no devices: cannot open NVIDIA's driver");
  EXPECT_EQ(Evaluate(Open({{"plugin", "cpu"}}), kDouble, {1, 2, 3, 4}), (Floats{2, 4, 6, 8}));
  REQUIRE_STANDIN();
  FailCall("cuInit", 1, CUDA_ERROR_NO_DEVICE);
  EXPECT_FAILS(Open({kCuda}), TENON_UNAVAILABLE, "CUDA_ERROR_NO_DEVICE");
}

TEST(NoGpu, AnAbsentTargetCompilesButDoesNotRun) {
  const Client client = Open({kCuda, kNoDriver, {"absent_target", "sm_80"}});
  const Executable executable = Compile(client, kDouble);
  EXPECT_GT(tenon_executable_info(executable.get())->code_bytes, 0);
  EXPECT_FAILS(Upload(client, {1}), TENON_UNAVAILABLE, "cannot open NVIDIA's driver");
  EXPECT_FAILS(Call(executable, nullptr), TENON_UNAVAILABLE, "cannot open NVIDIA's driver");
  EXPECT_FAILS(Open({kCuda, kNoDriver, {"absent_target", "sm_9"}}), TENON_NOT_FOUND, "sm_9");
  EXPECT_INVALID(Open({kCuda, {"cuda_graphs", "no"}}), "cuda_graphs must be 0 or 1");
}

TEST_F(Gpu, AChainOfRunsUpdatesOneBuffer) {
  const Executable twice = Compile(gpu_, kDouble);
  Buffer x = Upload(gpu_, {1, 2, 3, 4});
  const Counter allocations("cuMemAllocFromPoolAsync");
  for (int i = 0; i < 100; ++i) x = Call(twice, x);
  EXPECT_EQ(Download(x), (Floats{0x1p100, 0x2p100, 0x3p100, 0x4p100}));
  EXPECT_EQ(allocations(), 0);
}

TEST_F(Gpu, RunsThatDonateNothingReplayGraphs) {
  constexpr char kSteps[] = R"(
    !v = tensor<4xf32>
    func.func @main(%x: !v) -> !v {
      %a = stablehlo.add %x, %x : !v
      %b = stablehlo.optimization_barrier %a : !v
      %c = stablehlo.reverse %b, dims = [0] : !v
      %d = stablehlo.optimization_barrier %c : !v
      %e = stablehlo.negate %d : !v
      return %e : !v
    })";
  const Executable steps = Compile(gpu_, kSteps);
  const Counter launches("cuGraphLaunch");
  Buffer x = Upload(gpu_, {1, 2, 3, 4});
  for (int i = 0; i < 100; ++i) x = Call(steps, x);
  EXPECT_EQ(Download(x), (Floats{0x1p100, 0x2p100, 0x3p100, 0x4p100}));
  REQUIRE_STANDIN();
  EXPECT_GE(launches(), 80);
}

TEST_F(Gpu, BlocksOfGigabytesKeepTheirAddresses) {
  REQUIRE_STANDIN();
  constexpr char kSpread[] = R"(
    func.func @main(%x: tensor<1xf32>) -> tensor<500000000xf32> {
      %y = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<1xf32>) -> tensor<500000000xf32>
      return %y : tensor<500000000xf32>
    })";
  // The block is nearly half of the limit.
  gpu_ = Open({kCuda, {"memory_limit", "4500000000"}});
  const Executable spread = Compile(gpu_, kSpread);
  const Buffer x = Upload(gpu_, {1});
  const Counter allocations("cuMemAllocFromPoolAsync");
  FailCall("cuLaunchKernel", 0, CUDA_ERROR_NOT_SUPPORTED);  // So that the host need not fill it.
  for (int i = 0; i < 3; ++i) {
    const auto ready = Create(tenon_event_destroy, tenon_buffer_ready_event, Call(spread, x).get());
    EXPECT_FAILS(Check(tenon_event_wait(ready.get())), TENON_UNIMPLEMENTED, "cannot run kernel");
  }
  EXPECT_EQ(allocations(), 1);
}

TEST_F(Gpu, ADeviceWithoutPoolsWorks) {
  REQUIRE_STANDIN();
  setenv("CUDA_STANDIN_MEMORY_POOLS", "0", 1);
  gpu_ = Open({kCuda, {"pool_size", "0"}});
  const Counter frees("cuMemFree");
  {
    const Executable twice = Compile(gpu_, kDouble);
    const Buffer x = Call(twice, Call(twice, Upload(gpu_, {1, 2, 3, 4})));
    EXPECT_EQ(Download(CopyTo(x, gpu_, 1)), (Floats{4, 8, 12, 16}));
  }
  gpu_.reset();
  EXPECT_GE(frees(), 2);
  unsetenv("CUDA_STANDIN_MEMORY_POOLS");
}

TEST_F(Gpu, AnotherLibraryMayCaptureAGraphMeanwhile) {
  const Executable twice = Compile(gpu_, kDouble);
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuDevicePrimaryCtxRetain)(&context, 0), CUDA_SUCCESS);
  DRIVER_FUNCTION(cuCtxSetCurrent)(context);
  DRIVER_FUNCTION(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING);
  DRIVER_FUNCTION(cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(Download(Call(twice, Upload(gpu_, {1, 2, 3, 4}))), (Floats{2, 4, 6, 8}));
  EXPECT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream, &graph), CUDA_SUCCESS);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode)(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
  DRIVER_FUNCTION(cuStreamDestroy_v2)(stream);
  DRIVER_FUNCTION(cuCtxSetCurrent)(nullptr);
  DRIVER_FUNCTION(cuDevicePrimaryCtxRelease_v2)(0);
}

TEST_F(Gpu, ErrorsOfTheMachineAreNotCalledInternal) {
  REQUIRE_STANDIN();
  FailCall("cuDevicePrimaryCtxRetain", 0, CUDA_ERROR_MPS_MAX_CLIENTS_REACHED);
  EXPECT_FAILS(Upload(gpu_, {1}), TENON_UNAVAILABLE, "create a context");
  ClearFailures();
  FailCall("cuModuleLoadDataEx", 1, CUDA_ERROR_JIT_COMPILATION_DISABLED);
  EXPECT_FAILS(Compile(gpu_, kDouble), TENON_FAILED_PRECONDITION, "load the PTX");
}

TEST_F(Gpu, TheMaximumOfAnAbsoluteValueKeepsItsSign) {
  constexpr char kDistance[] = R"(
    !v = tensor<4xi32>
    func.func @main(%flat: tensor<4xf32>) -> tensor<4xf32> {
      %a = stablehlo.convert %flat : (tensor<4xf32>) -> !v
      %b = stablehlo.reverse %a, dims = [0] : !v
      %x = stablehlo.abs %a : !v
      %y = stablehlo.abs %b : !v
      %most = stablehlo.maximum %x, %y : !v
      %r = stablehlo.convert %most : (!v) -> tensor<4xf32>
      return %r : tensor<4xf32>
    })";
  EXPECT_EQ(Evaluate(gpu_, kDistance, {-9, 5, -2, 1}), (Floats{9, 5, 5, 9}));
}

TEST_F(Gpu, AScatterThatAddsKeepsSubnormals) {
  // Elements 4 to 7 and 8 to 11 are added to the first four.
  constexpr char kAdd[] = R"(
    func.func @main(%x: tensor<12xf32>) -> tensor<4xf32> {
      %start = stablehlo.slice %x [0:4] : (tensor<12xf32>) -> tensor<4xf32>
      %terms = stablehlo.slice %x [4:12] : (tensor<12xf32>) -> tensor<8xf32>
      %at = stablehlo.constant dense<[[0], [1], [2], [3], [0], [1], [2], [3]]> : tensor<8x1xi32>
      %r = "stablehlo.scatter"(%start, %at, %terms) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %sum = stablehlo.add %a, %b : tensor<f32>
          stablehlo.return %sum : tensor<f32>
      }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
        : (tensor<4xf32>, tensor<8x1xi32>, tensor<8xf32>) -> tensor<4xf32>
      return %r : tensor<4xf32>
    })";
  const Floats argument = {0x1p-140F, 0,         0x1.8p-126F, -0x1.8p-127F,  //
                           0,         0x1p-149F, -0x1p-126F,  0x1p-102F,     //
                           0,         0x3p-149F, 0,           0};
  EXPECT_EQ(Evaluate(gpu_, kAdd, argument),
            (Floats{0x1p-140F, 0x4p-149F, 0x1p-127F, 0x1.fffffep-103F}));
}

TEST(NoGpu, NoKernelTakesMoreThan4KibOfParameters) {
  const ScratchFolder dump;
  const Client client = Open({kCuda, kNoDriver, {"absent_target", "sm_90"}});
  // With clamps, one fusion would have too many; with sums, a chain of them by rows.
  for (const std::string op : {"add", "clamp"}) {
    std::string parameters = "%s0: !v";
    std::string body;
    constexpr int kSteps = 700;
    for (int i = 1; i <= kSteps; ++i) {
      absl::StrAppend(&parameters, ", %a", i, ": !v, %b", i, ": !v");
      absl::StrAppend(&body, "%s", i, " = stablehlo.", op, " %a", i, ", %s", i - 1,
                      op == "clamp" ? absl::StrCat(", %b", i) : "", " : !v\n");
    }
    const std::string folder = dump.path() + "/" + op;
    Compile(client,
            absl::StrCat("!v = tensor<4xf32>\nfunc.func @main(", parameters, ") -> !v {\n", body,
                         "return %s", kSteps, " : !v }"),
            0, {.dump_folder = folder.c_str()});
    const std::string ptx = ContentOf(folder + "/code.ptx");
    EXPECT_NE(ptx.find("_param_100"), std::string::npos) << op;
    EXPECT_EQ(ptx.find("_param_512"), std::string::npos) << op;
  }
}

TEST_F(Gpu, SchurRunsOnTheHostBetweenKernels) {
  constexpr char kSchur[] = R"(
    !m = tensor<2x2xf32>
    func.func @main(%flat: tensor<4xf32>) -> !m {
      %x = stablehlo.reshape %flat : (tensor<4xf32>) -> !m
      %a = stablehlo.add %x, %x : !m
      %t = stablehlo.custom_call @tenon.schur(%a) {backend_config = "0"} : (!m) -> !m
      %r = stablehlo.negate %t : !m
      return %r : !m
    })";
  try {
    Compile(cpu_, kSchur);
  } catch (const Error& no_lapack) {
    GTEST_SKIP() << no_lapack.what();
  }
  EXPECT_EQ(Evaluate(gpu_, kSchur, {1, 2, 3, 4}), Evaluate(cpu_, kSchur, {1, 2, 3, 4}));
}

TEST_F(Gpu, CodeForAnOlderGpuRuns) {
  const Executable executable = Compile(gpu_, kDouble, 0, {.target = "sm_75"});
  EXPECT_EQ(Download(Call(executable, Upload(gpu_, {1, 2, 3, 4})))[3], 8);
}

TEST_F(Gpu, AFailedCallIsReportedLeaksNothingAndLeavesTheClientUsable) {
  REQUIRE_STANDIN();
  const Dot dot = {{64, 2048}, {2048, 64}, {64, 64}, "contracting_dims = [1] x [0]"};
  const Floats argument = dot.Argument();
  const Floats expected = Evaluate(cpu_, dot.Text(), argument);
  for (const std::string function :
       {"cuDevicePrimaryCtxRetain", "cuCtxPushCurrent", "cuStreamCreate", "cuEventCreate",
        "cuMemPoolCreate", "cuMemPoolSetAttribute", "cuMemHostAlloc", "cuModuleLoadDataEx",
        "cuModuleGetFunction", "cuMemAllocFromPoolAsync", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync",
        "cuLaunchKernel", "cuEventRecord", "cuEventSynchronize", "cublasLtCreate",
        "cublasLtMatrixLayoutCreate", "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul"}) {
    SCOPED_TRACE(function);
    const bool is_blas = function.starts_with("cublas");
    gpu_ = Open({kCuda});
    FailCall(function.c_str(), 0,
             is_blas ? int{CUBLAS_STATUS_ALLOC_FAILED} : int{CUDA_ERROR_OUT_OF_MEMORY});
    EXPECT_FAILS(Evaluate(gpu_, dot.Text(), argument), TENON_RESOURCE_EXHAUSTED,
                 is_blas ? "test.mlir" : "CUDA_ERROR_OUT_OF_MEMORY");
    ClearFailures();
    EXPECT_TRUE(Evaluate(gpu_, dot.Text(), argument) == expected);
  }
}

}  // namespace
}  // namespace tenon::test
