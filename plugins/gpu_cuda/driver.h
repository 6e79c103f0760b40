// NVIDIA's driver API.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "gpu_cuda/shared_library.h"

#define TENON_DRIVER_FUNCTIONS(X) \
  X(cuCtxPopCurrent)              \
  X(cuCtxPushCurrent)             \
  X(cuDeviceCanAccessPeer)        \
  X(cuDeviceGet)                  \
  X(cuDeviceGetAttribute)         \
  X(cuDeviceGetCount)             \
  X(cuDeviceGetName)              \
  X(cuDeviceGetP2PAttribute)      \
  X(cuDeviceGetPCIBusId)          \
  X(cuDevicePrimaryCtxRelease)    \
  X(cuDevicePrimaryCtxRetain)     \
  X(cuDeviceTotalMem)             \
  X(cuDriverGetVersion)           \
  X(cuEventCreate)                \
  X(cuEventDestroy)               \
  X(cuEventQuery)                 \
  X(cuEventRecord)                \
  X(cuEventSynchronize)           \
  X(cuFuncSetAttribute)           \
  X(cuGetErrorName)               \
  X(cuGetErrorString)             \
  X(cuGraphAddChildGraphNode)     \
  X(cuGraphAddKernelNode)         \
  X(cuGraphAddMemcpyNode)         \
  X(cuGraphCreate)                \
  X(cuGraphDestroy)               \
  X(cuGraphExecDestroy)           \
  X(cuGraphInstantiateWithFlags)  \
  X(cuGraphLaunch)                \
  X(cuInit)                       \
  X(cuLaunchKernel)               \
  X(cuMemAlloc)                   \
  X(cuMemAllocFromPoolAsync)      \
  X(cuMemFree)                    \
  X(cuMemFreeAsync)               \
  X(cuMemFreeHost)                \
  X(cuMemHostAlloc)               \
  X(cuMemPoolCreate)              \
  X(cuMemPoolDestroy)             \
  X(cuMemPoolSetAccess)           \
  X(cuMemPoolSetAttribute)        \
  X(cuMemPoolTrimTo)              \
  X(cuMemcpyDtoDAsync)            \
  X(cuMemcpyDtoHAsync)            \
  X(cuMemcpyHtoDAsync)            \
  X(cuMemcpyPeerAsync)            \
  X(cuMemsetD8Async)              \
  X(cuModuleGetFunction)          \
  X(cuModuleLoadDataEx)           \
  X(cuModuleUnload)               \
  X(cuStreamBeginCapture)         \
  X(cuStreamCreate)               \
  X(cuStreamDestroy)              \
  X(cuStreamEndCapture)           \
  X(cuStreamQuery)                \
  X(cuStreamSynchronize)          \
  X(cuThreadExchangeStreamCaptureMode)

namespace tenon::plugin::cuda {

struct Driver {
  // Opens and initialises it, or throws a Failure that says why not. `name` may be null.
  explicit Driver(const char* name);

  // Throws "cannot `action`: " and the driver's words for the result, unless that is success.
  void Check(CUresult result, std::string_view action) const {
    if (result != CUDA_SUCCESS) Fail(result, action);
  }
  [[noreturn]] void Fail(CUresult result, std::string_view action) const;

  TENON_DRIVER_FUNCTIONS(TENON_DECLARE_FUNCTION)
  int version = 0;  // 12040 for CUDA 12.4.
};

// One of the driver's objects, to be destroyed while its context is current. Nobody is left to
// hear of a failure to destroy one, which only a lost context or the process's end can cause.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

}  // namespace tenon::plugin::cuda
