#include <array>
#include <future>
#include <thread>

#include "tests/fixture.h"

namespace {

using Driver = Standin;

constexpr const char* kIncrement = "red.global.add.u32 [%mine], 1;";

TEST_F(Driver, NamesErrorsAndFindsFunctionsByVersion) {
  const char* name = nullptr;
  EXPECT_OK(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_OUT_OF_MEMORY");
  const auto find = [](const char* symbol, int version) {
    void* function = nullptr;
    EXPECT_OK(cuGetProcAddress(symbol, &function, version, 0, nullptr));
    return function;
  };
  EXPECT_EQ(find("cuMemAlloc", 12000), reinterpret_cast<void*>(cuMemAlloc));
  EXPECT_EQ(find("cuCtxSynchronize", 12000), reinterpret_cast<void*>(cuCtxSynchronize));
  EXPECT_EQ(find("cuCtxSynchronize", 13000), reinterpret_cast<void*>(cuCtxSynchronize_v2));
  EXPECT_EQ(find("cuNothing", 12000), nullptr);
}

TEST_F(Driver, CatchesAWrongContext) {
  CUfunction function = Compile(kIncrement);
  CUdeviceptr address = Upload({0});
  std::thread([&] { EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT); }).join();
  EXPECT_OK(cuCtxPushCurrent(other_context_));
  EXPECT_EQ(Launch(function, address), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventRecord(NewEvent(), stream_), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_OK(cuCtxPopCurrent(nullptr));
  EXPECT_OK(Launch(function, address));
  EXPECT_OK(cuStreamDestroy(stream_));
  EXPECT_EQ(Launch(function, address), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Driver, EnforcesLaunchLimits) {
  CUfunction function = Compile("");
  EXPECT_EQ(Launch(function, 0, 1025), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Launch(function, 0, 1, 0), CUDA_ERROR_INVALID_VALUE);
  CUdeviceptr address = 0;
  void* parameter = &address;
  EXPECT_EQ(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, stream_, &parameter, nullptr),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Launch(Compile("", ".maxntid 64"), 0, 65), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Launch(Compile("", ".reqntid 64"), 0, 32), CUDA_ERROR_INVALID_VALUE);

  function =
      Compile("st.shared.b32 [dynamic+65532], 0;", "", ".extern .shared .align 16 .b8 dynamic[];");
  EXPECT_EQ(Launch(function, 0, 1, 1, 65536), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
  EXPECT_OK(Launch(function, 0, 1, 1, 65536));
  EXPECT_OK(cuStreamSynchronize(stream_));

  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module,
                             ModuleText(".shared .b8 big[49153]; st.shared.b8 [big], 0;").c_str()),
            CUDA_ERROR_INVALID_PTX);
}

TEST_F(Driver, TakesParametersAsOneBuffer) {
  CUfunction function = Compile(kIncrement);
  CUdeviceptr address = Upload({4});
  size_t bytes = sizeof(address);
  std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &address,
                                CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  EXPECT_OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream_, nullptr, extra.data()));
  bytes = 4;
  EXPECT_EQ(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream_, nullptr, extra.data()),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Download(address, 1), Words{5});
}

TEST_F(Driver, CatchesADroppedStreamWait) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, 4));
  CUstream producer = NewStream();
  CUevent filled = NewEvent();
  EXPECT_OK(cuMemsetD32Async(address, 1, 1, producer));
  EXPECT_OK(cuEventRecord(filled, producer));
  EXPECT_OK(cuMemsetD32Async(address, 2, 1, producer));
  EXPECT_EQ(Download(address, 1), Words{kPoisonWord});
  EXPECT_OK(cuStreamWaitEvent(stream_, filled, 0));
  EXPECT_EQ(Download(address, 1), Words{1});
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(Download(address, 1), Words{2});
}

TEST_F(Driver, TheLegacyStreamOrdersOnlyBlockingStreams) {
  const CUdeviceptr address = Upload({0});
  uint32_t word = 7;
  EXPECT_OK(cuMemcpyHtoD(address, &word, 4));
  word = 8;
  EXPECT_EQ(Download(address, 1), Words{0});
  stream_ = NewStream(CU_STREAM_DEFAULT);
  EXPECT_EQ(Download(address, 1), Words{7});
}

TEST_F(Driver, PinnedMemoryIsCopiedLateAndQueriesFinish) {
  const CUdeviceptr address = Upload({0});
  uint32_t* pinned = nullptr;
  EXPECT_OK(cuMemHostAlloc(reinterpret_cast<void**>(&pinned), 8, 0));
  EXPECT_OK(cuMemcpyHtoDAsync(address, pinned, 4, stream_));
  EXPECT_OK(cuMemcpyDtoHAsync(pinned + 1, address, 4, stream_));
  pinned[0] = 9;
  EXPECT_EQ(cuStreamQuery(stream_), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(pinned[1], kPoisonWord);
  while (cuStreamQuery(stream_) == CUDA_ERROR_NOT_READY) continue;
  EXPECT_EQ(pinned[1], 9);
  EXPECT_EQ(cuMemcpyHtoDAsync(address, pinned, 8, stream_), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemcpyHtoDAsync(address, pinned, 4, stream_));
  EXPECT_OK(cuMemFreeHost(pinned));
  EXPECT_EQ(cuStreamSynchronize(stream_), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Driver, HostFunctionsRunUnaskedAndCannotCallTheDriver) {
  std::promise<CUresult> result;
  EXPECT_OK(cuLaunchHostFunc(
      stream_,
      [](void* promise) {
        static_cast<std::promise<CUresult>*>(promise)->set_value(cuCtxSynchronize());
      },
      &result));
  EXPECT_EQ(result.get_future().get(), CUDA_ERROR_NOT_PERMITTED);
  EXPECT_OK(cuStreamSynchronize(stream_));
}

TEST_F(Driver, FaultsStickToTheirContext) {
  EXPECT_OK(Launch(Compile(kIncrement), 0));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_OK(cuCtxSetCurrent(other_context_));
  EXPECT_OK(cuMemAlloc(&address, 4));
}

TEST_F(Driver, PoolMemoryLivesInStreamOrder) {
  enum Dropped { kNeither, kWaitForAllocation, kWaitForUse };
  for (const Dropped dropped : {kNeither, kWaitForAllocation, kWaitForUse}) {
    CUstream owner = NewStream();
    const auto order = [](CUstream first, CUstream second) {
      CUevent event = NewEvent();
      EXPECT_OK(cuEventRecord(event, first));
      EXPECT_OK(cuStreamWaitEvent(second, event, 0));
    };
    CUdeviceptr address = 0;
    EXPECT_OK(cuMemAllocAsync(&address, 4, owner));
    if (dropped != kWaitForAllocation) order(owner, stream_);
    EXPECT_OK(Launch(Compile(kIncrement), address));
    if (dropped != kWaitForUse) order(stream_, owner);
    EXPECT_OK(cuMemFreeAsync(address, owner));
    EXPECT_EQ(cuMemFreeAsync(address, owner), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cuStreamSynchronize(stream_),
              dropped == kNeither ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS);
    Restart();
  }
}

TEST_F(Driver, RunsOutOfMemoryAndRecovers) {
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cuMemGetInfo(&free, &total));
  EXPECT_EQ(free, total);
  CUdeviceptr first = 0;
  CUdeviceptr second = 0;
  EXPECT_OK(cuMemAllocAsync(&first, total, stream_));
  EXPECT_EQ(cudaStandinCount("live_bytes"), total);
  EXPECT_EQ(cuMemAlloc(&second, 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemFreeAsync(first, stream_));
  EXPECT_OK(cuMemAlloc(&second, 1));
  EXPECT_OK(cuMemFree(second));
  EXPECT_EQ(cudaStandinCount("live_allocations"), 0);
}

TEST_F(Driver, KernelsNeedPeerAccessButCopiesDoNot) {
  for (const bool enabled : {true, false}) {
    CUdeviceptr remote = 0;
    EXPECT_OK(cuCtxPushCurrent(other_context_));
    EXPECT_OK(cuMemAlloc(&remote, 4));
    EXPECT_OK(cuCtxPopCurrent(nullptr));
    EXPECT_OK(cuMemcpyPeerAsync(remote, other_context_, Upload({3}), context_, 4, stream_));
    EXPECT_EQ(Download(remote, 1), Words{3});
    EXPECT_OK(enabled ? cuCtxEnablePeerAccess(other_context_, 0) : CUDA_SUCCESS);
    EXPECT_OK(Launch(Compile(kIncrement), remote));
    EXPECT_EQ(cuStreamSynchronize(stream_), enabled ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS);
    Restart();
  }
}

TEST_F(Driver, InjectsAFailureIntoOneCall) {
  const int64_t calls = cudaStandinCount("cuMemAlloc");
  cudaStandinFailCall("cuMemAlloc", 2, CUDA_ERROR_OUT_OF_MEMORY);
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, 4));
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemAlloc(&address, 4));
  EXPECT_EQ(cudaStandinCount("cuMemAlloc"), calls + 3);
}

TEST_F(Driver, ThreadsShareAContext) {
  CUfunction function = Compile(kIncrement);
  const CUdeviceptr address = Upload({0});
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      EXPECT_OK(cuCtxSetCurrent(context_));
      for (int i = 0; i < 100; ++i) {
        EXPECT_OK(Launch(function, address));
        EXPECT_OK(cuLaunchHostFunc(stream_, [](void*) { std::this_thread::yield(); }, nullptr));
        EXPECT_OK(cuStreamSynchronize(stream_));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Download(address, 1), Words{400});
}

TEST_F(Driver, GraphNodesFollowEdgesOnlyAndUpdatesAffectLaterLaunches) {
  for (const size_t edges : {1, 0}) {
    const CUdeviceptr words = Upload({0, 0});
    CUdeviceptr argument = words;
    void* parameter = &argument;
    const CUDA_KERNEL_NODE_PARAMS launch{Compile(kIncrement), 1, 1, 1, 1, 1, 1, 0, &parameter};
    const CUDA_MEMSET_NODE_PARAMS fill{words, 0, 10, 4, 1, 1};
    CUgraph graph = nullptr;
    CUgraphNode filled = nullptr;
    CUgraphNode kernel = nullptr;
    CUgraphExec exec = nullptr;
    EXPECT_OK(cuGraphCreate(&graph, 0));
    EXPECT_OK(cuGraphAddMemsetNode(&filled, graph, nullptr, 0, &fill, context_));
    EXPECT_OK(cuGraphAddKernelNode(&kernel, graph, &filled, edges, &launch));
    EXPECT_OK(cuGraphInstantiate(&exec, graph, 0));
    EXPECT_OK(cuGraphLaunch(exec, stream_));
    argument += 4;
    EXPECT_OK(cuGraphExecKernelNodeSetParams(exec, kernel, &launch));
    EXPECT_EQ(Download(words, 2), (Words{edges == 1 ? 11U : 10U, 0}));
    EXPECT_OK(cuGraphLaunch(exec, stream_));
    EXPECT_OK(cuGraphDestroy(graph));
    EXPECT_EQ(cuGraphExecKernelNodeSetParams(exec, kernel, &launch), CUDA_ERROR_INVALID_VALUE);
    EXPECT_OK(cuGraphExecDestroy(exec));
    EXPECT_EQ(Download(words, 2), (Words{10, 1}));
  }
}

TEST_F(Driver, CapturesWorkAndUpdatesFromACapture) {
  CUfunction function = Compile(kIncrement);
  const CUdeviceptr words = Upload({0, 0});
  const auto capture = [&](CUdeviceptr address, int launches) {
    CUgraph graph = nullptr;
    EXPECT_OK(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (int i = 0; i < launches; ++i) EXPECT_OK(Launch(function, address));
    EXPECT_OK(cuStreamEndCapture(stream_, &graph));
    return graph;
  };
  CUgraphExec exec = nullptr;
  CUgraphExecUpdateResultInfo info;
  EXPECT_OK(cuGraphInstantiate(&exec, capture(words, 2), 0));
  EXPECT_OK(cuGraphLaunch(exec, stream_));
  EXPECT_EQ(cuGraphExecUpdate(exec, capture(words, 3), &info),
            CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  EXPECT_EQ(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  EXPECT_OK(cuGraphExecUpdate(exec, capture(words + 4, 2), &info));
  EXPECT_OK(cuGraphLaunch(exec, stream_));
  EXPECT_EQ(Download(words, 2), (Words{2, 2}));
}

TEST_F(Driver, CaptureHasItsRestrictions) {
  CUdeviceptr address = Upload({0});
  CUevent event = NewEvent();
  CUstream side = NewStream();
  const auto end_after = [&](const std::function<CUresult()>& call, CUresult expected) {
    CUgraph graph = nullptr;
    EXPECT_OK(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(call(), expected);
    return cuStreamEndCapture(stream_, &graph);
  };
  constexpr CUresult kInvalidated = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  constexpr CUresult kUnsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  EXPECT_EQ(end_after([&] { return cuStreamSynchronize(stream_); }, kUnsupported), kInvalidated);
  EXPECT_EQ(end_after([&] { return cuMemAlloc(&address, 4); }, kUnsupported), kInvalidated);
  EXPECT_OK(cuEventRecord(event, side));
  EXPECT_EQ(end_after([&] { return cuStreamWaitEvent(stream_, event, 0); },
                      CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
            kInvalidated);
  const auto fork = [&] {
    EXPECT_OK(cuEventRecord(event, stream_));
    EXPECT_OK(cuStreamWaitEvent(side, event, 0));
    return cuMemsetD32Async(address, 1, 1, side);
  };
  EXPECT_EQ(end_after(fork, CUDA_SUCCESS), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  EXPECT_OK(end_after(
      [&] {
        EXPECT_OK(fork());
        EXPECT_OK(cuEventRecord(event, side));
        return cuStreamWaitEvent(stream_, event, 0);
      },
      CUDA_SUCCESS));
}

}  // namespace
