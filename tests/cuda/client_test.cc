// Programs on the CUDA plugin, through the C API.
#include <cublas_api.h>
#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "absl/strings/substitute.h"
#include "tests/api/client_fixture.h"
#include "tests/api/replicas.h"
#include "tests/cuda/standin.h"

namespace tenon::test {
namespace {

using testing::HasSubstr;
using Dims = std::vector<int64_t>;

constexpr TenonOption kCuda = {"plugin", "cuda"};
constexpr TenonOption kNoDriver = {"cuda_driver", "/nonexistent/libcuda.so.1"};

constexpr char kDouble[] = R"(
  func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4xf32> {
    %y = stablehlo.add %x, %x : tensor<4xf32>
    return %y : tensor<4xf32>
  })";

Executable Compile(const Client& client, const std::string& text, int device = 0,
                   const char* target = nullptr) {
  const TenonReadOptions read = {sizeof read, "test.mlir"};
  const Computation computation =
      Create(tenon_computation_destroy, tenon_computation_read, text.data(), text.size(), &read);
  const TenonCompileOptions options = {
      .struct_size = sizeof options, .verify_passes = 1, .target = target};
  return Create(tenon_executable_destroy, tenon_compile, client.get(), device, computation.get(),
                &options);
}

Buffer Upload(const Client& client, const Floats& values, int device = 0) {
  const auto size = static_cast<int64_t>(values.size());
  const TenonShape shape = {TENON_TYPE_F32, 1, &size};
  return Create(tenon_buffer_destroy, tenon_buffer_from_host, client.get(), device, &shape,
                values.data(), nullptr);
}

Buffer CopyTo(const Buffer& buffer, const Client& client, int device) {
  return Create(tenon_buffer_destroy, tenon_buffer_copy, buffer.get(), client.get(), device);
}

Buffer Call(const Executable& executable, const Buffer& argument) {
  TenonBuffer* input = argument.get();
  TenonBuffer* result = nullptr;
  Check(tenon_execute(executable.get(), &input, 1, nullptr, &result, 1, nullptr));
  return {result, tenon_buffer_destroy};
}

Floats Evaluate(const Client& client, const std::string& text, const Floats& argument) {
  return Download(Call(Compile(client, text), Upload(client, argument)));
}

// A dot of two views of the program's one argument.
struct Dot {
  Dims lhs;
  Dims rhs;
  Dims result;
  std::string axes;
  std::string type = "f32";
  std::string result_type = type;

  static int64_t Count(const Dims& dims) {
    return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
  }
  static std::string Type(const Dims& dims, const std::string& element = "f32") {
    std::string text = "tensor<";
    for (const int64_t size : dims) text += std::to_string(size) + "x";
    return text + element + ">";
  }

  std::string Text() const {
    const std::string whole = Type({Count(lhs) + Count(rhs)});
    const auto view = [&](const char* name, int64_t first, const Dims& dims) {
      return absl::Substitute(R"(
        %$0.1 = stablehlo.slice %x [$1:$2] : ($3) -> $4
        %$0.2 = stablehlo.reshape %$0.1 : ($4) -> $5
        %$0 = stablehlo.convert %$0.2 : ($5) -> $6)",
                              name, first, first + Count(dims), whole, Type({Count(dims)}),
                              Type(dims), Type(dims, type));
    };
    return absl::Substitute(R"(
      func.func @main(%x: $0) -> $1 { $2 $3
        %d = stablehlo.dot_general %a, %b, $4 : ($5, $6) -> $7
        %r = stablehlo.convert %d : ($7) -> $1
        return %r : $1
      })",
                            whole, Type(result), view("a", 0, lhs), view("b", Count(lhs), rhs),
                            axes, Type(lhs, type), Type(rhs, type), Type(result, result_type));
  }

  // Small integers, whose sums are exact in any order.
  Floats Argument() const {
    Floats values(Count(lhs) + Count(rhs));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 1009 % 7) - 3;
    return values;
  }
};

const Dot kPlainDot = {{256, 128}, {128, 320}, {256, 320}, "contracting_dims = [1] x [0]"};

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

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      gpu_ = Open({kCuda});
    } catch (const Error& failure) {
      if (IsStandin()) throw;
      GTEST_SKIP() << failure.what();
    }
  }

  void ExpectAsOnCpu(const Dot& dot) {
    const Floats argument = dot.Argument();
    EXPECT_TRUE(Evaluate(gpu_, dot.Text(), argument) == Evaluate(cpu_, dot.Text(), argument))
        << dot.Text();
  }

  LeakCheck leaks_;
  Client gpu_;
  Client cpu_ = Open({{"plugin", "cpu"}});
};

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
  gpu_ = Open({kCuda, {"memory_limit", "80000000000"}});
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

TEST_F(Gpu, PeerAccessCanBeTurnedOff) {
  REQUIRE_STANDIN();
  for (const int is_on : {0, 1}) {
    gpu_ = Open({kCuda, {"cuda_peer_access", is_on ? "1" : "0"}});
    const Counter grants("cuMemPoolSetAccess");
    EXPECT_EQ(Download(CopyTo(Upload(gpu_, {1, 2}), gpu_, 1)), (Floats{1, 2}));
    EXPECT_EQ(grants(), 2 * is_on);
  }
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
  FailCall("cublasLtMatmulAlgoGetHeuristic", 1, CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_FAILS(Evaluate(gpu_, kPlainDot.Text(), kPlainDot.Argument()), TENON_UNIMPLEMENTED,
               "choose an algorithm");
}

TEST_F(Gpu, BuffersMoveBetweenDevicesAndClients) {
  const int last = tenon_device_count(gpu_.get()) - 1;
  const Counter peer_copies("cuMemcpyPeerAsync");
  Buffer x = CopyTo(Upload(cpu_, {1, 2, 3, 4}), gpu_, 0);
  x = CopyTo(Call(Compile(gpu_, kDouble), x), gpu_, last);
  x = CopyTo(Call(Compile(gpu_, kDouble, last), x), gpu_, last);
  EXPECT_EQ(Download(CopyTo(x, cpu_, 0)), (Floats{4, 8, 12, 16}));
  REQUIRE_STANDIN();
  EXPECT_EQ(peer_copies(), 1);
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

TEST_F(Gpu, OnlyThePrecisionsThatAllowItUseTf32) {
  const auto first_sum = [&](const std::string& precision) {
    Dot dot = kPlainDot;
    dot.axes += precision;
    Floats argument(dot.Argument().size(), 1);
    std::fill_n(argument.begin(), 128, 1 + 0x1p-14F);
    return Evaluate(gpu_, dot.Text(), argument)[0];
  };
  EXPECT_EQ(first_sum(", precision = [HIGHEST, DEFAULT]"), 128 + 0x1p-7F);
  EXPECT_EQ(first_sum(R"(, algorithm = <lhs_precision_type = f32, rhs_precision_type = f32,
      accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
      num_primitive_operations = 1, allow_imprecise_accumulation = false>)"),
            128 + 0x1p-7F);
  REQUIRE_STANDIN();
  EXPECT_EQ(first_sum(""), 128);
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

TEST_F(Gpu, ACountedLoopOfKernelsAndProductsReadsNothingBack) {
  // Each trip adds 2 to the diagonal.
  constexpr char kLoop[] = R"(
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
        %trips = stablehlo.constant dense<11> : tensor<i32>
        %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %one = stablehlo.constant dense<1> : tensor<i32>
        %next = stablehlo.add %i, %one : tensor<i32>
        %sum = stablehlo.add %x, %identity : !m
        %same = stablehlo.dot %sum, %identity : (!m, !m) -> !m
        %y = stablehlo.add %same, %identity : !m
        stablehlo.return %next, %y : tensor<i32>, !m
      }
      %result = stablehlo.reshape %end#1 : (!m) -> tensor<65536xf32>
      return %result : tensor<65536xf32>
    })";
  const Counter reads("cuMemcpyDtoHAsync");
  const Counter captures("cuStreamBeginCapture");
  const Counter products("cublasLtMatmul");
  const Floats result = Evaluate(gpu_, kLoop, Floats(65536, 1));
  for (int i = 0; i < 65536; ++i) ASSERT_EQ(result[i], i % 257 == 0 ? 23 : 1) << i;
  REQUIRE_STANDIN();
  EXPECT_EQ(reads(), 1);
  EXPECT_EQ(captures(), 0);
  EXPECT_EQ(products(), 11);
}

TEST_F(Gpu, NcclKeepsItsCommunicatorsUntilOneFails) {
  REQUIRE_STANDIN();
  const Executable sum = replicas::CompileFor(
      gpu_, {0, 1}, replicas::Program(replicas::Collective("all_reduce", "add"), 1));
  const auto run = [&] { return replicas::Launch(gpu_, {{sum, 0, {1}}, {sum, 1, {2}}}); };
  const auto succeed = [&] {
    for (const Buffer& result : run()) EXPECT_EQ(Download(result), Floats{3});
  };
  const Counter connections("ncclCommInitRankConfig");
  const Counter aborts("ncclCommAbort");
  succeed();
  succeed();
  if (connections() == 0) GTEST_SKIP() << "there is no NCCL";
  EXPECT_EQ(connections(), 2);
  constexpr int kSystemError = 2;
  FailCall("ncclAllReduce", 1, kSystemError);
  for (const Buffer& result : run())
    EXPECT_FAILS(Download(result), TENON_UNAVAILABLE, "NCCL cannot start");
  EXPECT_EQ(aborts(), connections());
  succeed();
  EXPECT_EQ(connections() - aborts(), 2);
}

TEST_F(Gpu, NcclMayReachIntoTheMemoryOfPeers) {
  REQUIRE_STANDIN();
  const Executable sum = replicas::CompileFor(
      gpu_, {0, 1}, replicas::Program(replicas::Collective("all_reduce", "add"), 1));
  const Counter connections("ncclCommInitRankConfig");
  const Counter grants("cuMemPoolSetAccess");
  for (const Buffer& result : replicas::Launch(gpu_, {{sum, 0, {1}}, {sum, 1, {2}}}))
    EXPECT_EQ(Download(result), Floats{3});
  EXPECT_EQ(grants(), connections());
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
  const Executable executable = Compile(gpu_, kDouble, 0, "sm_75");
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
