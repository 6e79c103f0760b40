// The CUDA plugin through its ABI: kernels of many threads, streams, graphs and errors.
#include <cuda.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <regex>

#include "c_api/tenon_collectives.h"
#include "conform/direct/device.h"
#include "tests/cuda/standin.h"
#include "tests/plugins/gpu_helpers.h"

namespace tenon::test {
namespace {

using enum ElementType;
using testing::AllOf;
using testing::HasSubstr;

Function GpuKernel(int binding_count, int threads, const ThreadBody& emit) {
  return GroupKernel(/*subgroup_size=*/32, binding_count, threads, emit);
}

// Binding 1 becomes binding 0 plus one, for 32 elements a task.
Function Increment() {
  return GpuKernel(2, 32, [](Code& code, Reg thread) {
    const Reg i = code.Task() * 32 + thread;
    code.Store(code.Binding(1), i, code.Load(kI32, code.Binding(0), i) + 1);
  });
}

class WithoutDriver : public testing::Test {
 protected:
  Device device_{"cuda", {{"cuda_driver", "/nonexistent/libcuda.so.1"}}};
};

TEST_F(WithoutDriver, ThePluginOpensAndSaysWhy) {
  EXPECT_FALSE(device_.is_present());
  EXPECT_THAT(device_.plugin().why_no_devices(device_.backend()),
              HasSubstr("/nonexistent/libcuda"));
}

TEST_F(WithoutDriver, PtxIsIeeeAndMovesWholeVectors) {
  const Function kernel = GpuKernel(2, 128, [](Code& code, Reg thread) {
    const Reg x = code.Load(kF32, code.Binding(0), thread * 4 + 1024, 4);
    const Reg y = code.Load(kF32, code.Binding(1), thread * 4, 4);
    code.Store(code.Binding(1), thread * 4, x * y + x / Sqrt(y));
  });
  const std::string ptx = device_.Compile({kernel}, "sm_80").listings.at("ptx");
  for (const char* expected :
       {".target sm_80", ".reqntid 128", "ld.global.nc.v4", "+4096]", "ld.global.v4",
        "st.global.v4", "mul.rn.f32", "add.rn.f32", "div.rn.f32", "sqrt.rn.f32"}) {
    EXPECT_THAT(ptx, HasSubstr(expected));
  }
  EXPECT_THAT(ptx, AllOf(testing::Not(HasSubstr("fma")), testing::Not(HasSubstr("ftz"))));
}

// scripts/check_sass.py checks what the assembler makes of such code.
TEST_F(WithoutDriver, NothingFeedsAnIntegerMaximumDirectly) {
  const Function kernel = GpuKernel(2, 32, [](Code& code, Reg thread) {
    const Reg x = code.Load(kI32, code.Binding(0), thread);
    const Reg y = code.Load(kI32, code.Binding(1), thread);
    code.Store(code.Binding(1), thread, Max(Max(x, 0 - x), y + 1));
  });
  for (const char* target : {"sm_75", "sm_90"}) {
    const std::string ptx = device_.Compile({kernel}, target).listings.at("ptx");
    const auto count = [&](const char* pattern) {
      const std::regex expression(pattern);
      return std::distance(std::sregex_iterator(ptx.begin(), ptx.end(), expression), {});
    };
    EXPECT_GE(count(R"(\smax\.s32)"), 1);
    EXPECT_EQ(count(R"(lop3.b32 (%\w+).*\s+lop3.b32 (%\w+).*\s+max\.s32\s+%\w+, \1, \2;)"),
              count(R"(\smax\.s32)"));
  }
}

TEST_F(WithoutDriver, TheListingIsOneModule) {
  const std::string ptx = device_.Compile(std::vector(20, Increment()), "sm_90").listings.at("ptx");
  EXPECT_EQ(ptx.find(".version"), ptx.rfind(".version"));
  EXPECT_THAT(ptx, HasSubstr(".entry tenon_f19("));
}

TEST_F(WithoutDriver, RefusesWhatNoGpuCanRun) {
  EXPECT_THAT([&] { device_.Compile({Increment()}, "sm_35"); }, Throws("there are sm_75, sm_80"));
  Function kernel = Increment();
  kernel.shared_bytes = 1 << 20;
  EXPECT_THAT([&] { device_.Compile({kernel}, "sm_90"); },
              Throws("f0 has 1048576 bytes of shared"));
  kernel = GpuKernel(1, 32, [](Code& code, Reg thread) {
    const Reg x = code.Load(kF32, code.Binding(0), thread);
    code.If(code.Apply(TENON_OP_CONVERT, kBool, {x}),
            [&] { code.Store(code.Binding(0), thread, x + x); });
  });
  EXPECT_THAT([&] { device_.Compile({kernel}, "sm_90"); }, Throws("no float converts to BOOL"));
}

class Kernels : public testing::Test {
 protected:
  void SetUp() override {
    if (!device_.is_present()) GTEST_SKIP() << "no GPU";
  }

  LeakCheck leaks_;
  Device device_{"cuda"};
};

TEST_F(Kernels, VectorsTouchOnlyTheirLiveLanes) {
  constexpr int kThreads = 32;
  for (const int lanes : {3, 4, 6}) {
    for (const int stride : {1, 2, -1}) {
      const int step = lanes * std::abs(stride);
      const int size = kThreads * step - 5;
      const auto position = [&](int thread, int lane) {
        return thread * step + (stride < 0 ? lanes - 1 : 0) + lane * stride;
      };
      const Function kernel = GpuKernel(2, kThreads, [&](Code& code, Reg thread) {
        const Reg first = thread * step + position(0, 0);
        const Reg live = Lt(first + code.Ramp(kI64, lanes) * stride, size);
        code.Store(code.Binding(1), thread * lanes,
                   code.Load(kI32, code.Binding(0), first, lanes, stride, live));
      });
      Ints input = Iota(size);
      Ints output(kThreads * lanes, -1);
      device_.Run({kernel}, {BytesOf(input), BytesOf(output)});
      for (int i = 0; i < kThreads * lanes; ++i) {
        const int from = position(i / lanes, i % lanes);
        ASSERT_EQ(output[i], from < size ? from : 0) << lanes << " lanes of stride " << stride;
      }
    }
  }
}

TEST_F(Kernels, MayHaveThousandsOfBindings) {
  constexpr int kCount = 2048;
  const Function kernel = GpuKernel(kCount, 32, [&](Code& code, Reg thread) {
    code.Store(code.Binding(kCount - 1), thread, code.Load(kI32, code.Binding(kCount - 2), thread));
  });
  std::vector<Ints> arrays;
  std::vector<Bytes> buffers;
  for (int i = 0; i < kCount; ++i) buffers.push_back(BytesOf(arrays.emplace_back(32, i)));
  device_.Run({kernel}, buffers);
  EXPECT_EQ(arrays.back(), Ints(32, kCount - 2));
}

// With Increment loaded on the first device.
class Streams : public Kernels {
 protected:
  void SetUp() override {
    Kernels::SetUp();
    if (IsSkipped()) return;
    const std::string code = device_.Compile({Increment()}).code;
    ThrowIf(plugin_.load(backend_, 0, code.data(), code.size(), &program_));
  }
  ~Streams() override {
    for (TenonMemory* memory : memories_) plugin_.free(backend_, memory);
    if (program_) plugin_.unload(backend_, program_);
  }

  TenonBinding Upload(const Ints& values, int device = 0) {
    TenonBinding range = {.size = 4 * values.size()};
    ThrowIf(plugin_.allocate(backend_, device, range.size, &range.memory));
    memories_.push_back(range.memory);
    TenonFence* done = nullptr;
    ThrowIf(plugin_.write(backend_, device, values.data(), &range, &done));
    return range;
  }

  Ints Download(const TenonBinding& range, int device = 0) {
    Ints values(range.size / 4);
    TenonFence* done = nullptr;
    ThrowIf(plugin_.read(backend_, device, &range, values.data(), &done));
    return values;
  }

  // Increments each slot into the next.
  TenonFence* Chain(const std::vector<TenonBinding>& slots, int64_t tasks = 1) {
    const Ints numbers = Iota(slots.size());
    std::vector<TenonCommand> commands;
    for (size_t i = 0; i + 1 < slots.size(); ++i)
      commands.push_back({TENON_COMMAND_DISPATCH, 0, tasks, &numbers[i], 2});
    const TenonSegment segment = {sizeof segment, commands.data(), commands.size(), slots.data(),
                                  slots.size()};
    TenonFence* done = nullptr;
    ThrowIf(plugin_.execute(backend_, 0, program_, &segment, &done));
    return done;
  }

  void Wait(TenonFence* fence) { ThrowIf(plugin_.wait(backend_, fence)); }
  TenonBinding Zeros() { return Upload(Ints(32)); }

  const TenonPlugin& plugin_ = device_.plugin();
  TenonBackend* backend_ = device_.backend();
  TenonProgram* program_ = nullptr;
  std::vector<TenonMemory*> memories_;
};

TEST_F(Streams, TransfersOfManyChunksArriveWhole) {
  const Ints values = Iota(5'000'001);
  EXPECT_TRUE(Download(Upload(values)) == values);
}

TEST_F(Streams, SegmentsRunInOrderAndTransfersDoNotWaitForThem) {
  const std::vector slots = {Zeros(), Zeros(), Zeros()};
  const Counter kernels("kernels_run");
  TenonFence* first = Chain({slots[0], slots[1]});
  TenonFence* second = Chain({slots[1], slots[2]});
  EXPECT_EQ(Download(Upload({7})), Ints{7});
  EXPECT_EQ(kernels(), 0);
  Wait(second);
  EXPECT_EQ(Download(slots[2]), Ints(32, 2));
  Wait(first);
}

TEST_F(Streams, MemoryMayBeFreedWhileASegmentUsesIt) {
  const TenonBinding result = Zeros();
  TenonFence* done = Chain({Upload(Ints(32, 5)), result});
  plugin_.free(backend_, memories_.back());
  memories_.pop_back();
  Zeros();
  Wait(done);
  EXPECT_EQ(Download(result), Ints(32, 6));
}

TEST_F(Streams, TheCallersContextIsLeftAsItWas) {
  const auto current = [] {
    CUcontext context = nullptr;
    EXPECT_EQ(DRIVER_FUNCTION(cuCtxGetCurrent)(&context), CUDA_SUCCESS);
    return context;
  };
  Wait(Chain({Zeros(), Zeros()}));
  EXPECT_EQ(current(), nullptr);
  const CUdevice last = plugin_.device_count(backend_) - 1;
  CUcontext mine = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuDevicePrimaryCtxRetain)(&mine, last), CUDA_SUCCESS);
  DRIVER_FUNCTION(cuCtxSetCurrent)(mine);
  Wait(Chain({Zeros(), Zeros()}));
  EXPECT_EQ(current(), mine);
  DRIVER_FUNCTION(cuCtxSetCurrent)(nullptr);
  DRIVER_FUNCTION(cuDevicePrimaryCtxRelease_v2)(last);
}

TEST_F(Streams, EachSetOfAddressesThatRecursGetsAGraph) {
  std::vector slots = {Zeros(), Zeros(), Zeros(), Zeros()};
  const Counter graphs("live_graph_execs");
  const Counter launches("cuGraphLaunch");
  const Counter captures("cuStreamBeginCapture");
  for (int trip = 0; trip < 10; ++trip) {
    Wait(Chain(slots));
    std::swap(slots.front(), slots.back());
  }
  EXPECT_EQ(Download(slots.front()), Ints(32, 30));
  REQUIRE_STANDIN();
  EXPECT_EQ(graphs(), 2);
  EXPECT_EQ(launches(), 8);
  EXPECT_EQ(captures(), 0);
}

TEST_F(Streams, AKernelWithOver4KibOfParametersIsNoNodeOfAGraph) {
  REQUIRE_STANDIN();
  const Counter launches("cuGraphLaunch");
  for (const int count : {513, 512}) {
    TenonProgram* program =
        device_.Load(device_.Compile({GpuKernel(count, 32, [](Code&, Reg) {})}).code);
    const Command command = {TENON_COMMAND_DISPATCH, Iota(count), 1};
    const std::vector slots(count, Zeros());
    for (int i = 0; i < 3; ++i) Wait(device_.Issue(program, {command, command, command}, slots));
    EXPECT_EQ(launches() > 0, count == 512);
  }
}

TEST_F(Streams, GraphsAreBounded) {
  const TenonBinding wide = Upload(Iota(32 * 300));
  const std::vector rest = {Zeros(), Zeros(), Zeros()};
  const Counter graphs("live_graph_execs");
  for (uint64_t i = 0; i < 600; ++i)
    Wait(Chain({{wide.memory, i / 2 * 128, 128}, rest[0], rest[1], rest[2]}));
  EXPECT_EQ(Download(rest[2])[0], 32 * 299 + 3);
  EXPECT_LE(graphs(), 256);
}

TEST_F(Streams, LaunchesServeWhenAGraphCannotBeMade) {
  REQUIRE_STANDIN();
  for (const char* function :
       {"cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiateWithFlags"}) {
    const std::vector slots = {Zeros(), Zeros(), Zeros()};
    Wait(Chain({slots[0], slots[1], slots[2], slots[0]}));
    FailCall(function, 1, CUDA_ERROR_OUT_OF_MEMORY);
    Wait(Chain({slots[0], slots[1], slots[2], slots[0]}));
    EXPECT_EQ(Download(slots[0]), Ints(32, 6)) << function;
  }
}

// A rank for each GPU, however few there are. The first has a kernel in flight when it starts.
TEST_F(Streams, NcclSumsOverAllDevices) {
  const auto* nccl = static_cast<const TenonCollectivesExtension*>(
      plugin_.extension(backend_, TENON_EXTENSION_COLLECTIVES));
  if (!nccl) GTEST_SKIP() << "there is no NCCL";
  struct Id {
    std::promise<std::string> promise;
    std::shared_future<std::string> value = promise.get_future();
  } id;
  const TenonPeers peers = {
      sizeof peers,
      &id,
      [](void*) { return 0; },
      INT32_MAX,
      [](void* context, const char*, const void* value, size_t size) {
        static_cast<Id*>(context)->promise.set_value({static_cast<const char*>(value), size});
        return 1;
      },
      [](void* context, const char*, size_t* size) -> const void* {
        const std::string& value = static_cast<Id*>(context)->value.get();
        *size = value.size();
        return value.data();
      }};
  const int count = plugin_.device_count(backend_);
  std::vector<TenonCollective> sums;
  for (int rank = 0; rank < count; ++rank) {
    sums.push_back({sizeof(TenonCollective), TENON_COLLECTIVE_ALL_REDUCE,
                    Upload(Ints(32, rank), rank), Upload(Ints(32), rank), TENON_TYPE_I32,
                    TENON_REDUCTION_ADD, 32});
  }
  ThrowIf(nccl->check_devices(backend_, Iota(count).data(), count));
  TenonFence* increment = Chain({Zeros(), sums[0].source});
  std::vector<std::future<TenonCommunicator*>> ranks;
  for (int rank = 0; rank < count; ++rank) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      TenonCommunicator* communicator = nullptr;
      ThrowIf(nccl->connect(backend_, rank, rank, count, &peers, &communicator));
      ThrowIf(nccl->run(backend_, communicator, &sums[rank], &peers));
      return communicator;
    }));
  }
  for (const auto& rank : ranks) rank.wait();
  for (int rank = 0; rank < count; ++rank) {
    nccl->disconnect(backend_, ranks[rank].get());
    EXPECT_EQ(Download(sums[rank].destination, rank), Ints(32, 1 + count * (count - 1) / 2));
  }
  Wait(increment);
}

TEST_F(Streams, ErrorsNameTheKernel) {
  const std::vector slots = {Zeros(), Zeros()};
  EXPECT_THAT([&] { Chain(slots, int64_t{1} << 31); }, Throws("kernel f0 has 2147483648 tasks"));
  REQUIRE_STANDIN();
  FailCall("cuLaunchKernel", 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_THAT([&] { Chain(slots); }, Throws("cannot run kernel f0: "));
}

// In a process of its own, since the device is lost.
TEST_F(Streams, AFaultNamesTheKernel) {
  REQUIRE_STANDIN();
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto overrun = [&] {
    TenonFence* done = Chain({Zeros(), Zeros()}, 2);
    std::fputs(MessageOf(plugin_.wait(backend_, done)).c_str(), stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(overrun(), testing::ExitedWithCode(0), "kernel f0: .*CUDA_ERROR_ILLEGAL_ADDRESS");
}

TEST_F(Streams, BlockingLaunchesFailAtOnce) {
  REQUIRE_STANDIN();
  Device blocking("cuda", {{"cuda_blocking", "1"}});
  const std::string code = blocking.Compile({Increment()}).code;
  const std::vector slots = {Zeros(), Zeros()};
  FailCall("cuStreamSynchronize", 1, CUDA_ERROR_LAUNCH_TIMEOUT);
  EXPECT_THAT([&] { blocking.Execute(code, {TENON_COMMAND_DISPATCH, 0, 1}, slots); },
              Throws("cannot run kernel f0: "));
}

TEST_F(Streams, RunningOutOfMemoryIsRecoverable) {
  TenonMemory* memory = nullptr;
  EXPECT_THAT(MessageOf(plugin_.allocate(backend_, 0, uint64_t{1} << 42, &memory)),
              HasSubstr("CUDA_ERROR_OUT_OF_MEMORY"));
  EXPECT_EQ(Download(Upload({1, 2})), (Ints{1, 2}));
}

TEST_F(Streams, DamagedCodeIsRefused) {
  const std::string code = device_.Compile({Increment()}).code;
  TenonProgram* program = nullptr;
  EXPECT_THAT(MessageOf(plugin_.load(backend_, 0, code.data(), code.size() - 1, &program)),
              HasSubstr("cut short"));
  EXPECT_THAT(MessageOf(plugin_.load(backend_, 0, "ELF", 3, &program)),
              HasSubstr("not compiled by"));
}

}  // namespace
}  // namespace tenon::test
