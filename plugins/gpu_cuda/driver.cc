#include "gpu_cuda/driver.h"

namespace tenon::plugin::cuda {
namespace {

// The first with PTX 8.1.
constexpr int kLeastVersion = 12010;

TenonCode CodeOf(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return TENON_RESOURCE_EXHAUSTED;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_DEVICE_NOT_LICENSED:
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
    case CUDA_ERROR_MPS_MAX_CLIENTS_REACHED:
    case CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
      return TENON_UNAVAILABLE;
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    case CUDA_ERROR_NOT_INITIALIZED:       // As in the child of a fork.
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:  // Another library has reset the device.
      return TENON_FAILED_PRECONDITION;
    case CUDA_ERROR_NOT_SUPPORTED:
      return TENON_UNIMPLEMENTED;
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      return TENON_DEADLINE_EXCEEDED;
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
      return TENON_DATA_LOSS;
    default:
      return TENON_INTERNAL;
  }
}

}  // namespace

Driver::Driver(const char* name) {
  void* library = nullptr;
  try {
    library = OpenLibrary(name ? name : "libcuda.so.1");
  } catch (const Failure& failure) {
    throw Failure(failure.code(), std::string("cannot open NVIDIA's driver: ") + failure.what());
  }
  TENON_BIND_FUNCTION(cuGetErrorName)
  TENON_BIND_FUNCTION(cuGetErrorString)
  TENON_BIND_FUNCTION(cuDriverGetVersion)
  Check(cuDriverGetVersion(&version), "get the driver's version");
  if (version < kLeastVersion) {
    throw Failure(TENON_UNAVAILABLE,
                  "NVIDIA's driver supports CUDA " + std::to_string(version / 1000) + "." +
                      std::to_string(version % 1000 / 10) + ", but 12.1 is needed");
  }
  TENON_DRIVER_FUNCTIONS(TENON_BIND_FUNCTION)
  Check(cuInit(0), "initialise NVIDIA's driver");
}

void Driver::Fail(CUresult result, std::string_view action) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  const bool is_known = cuGetErrorName(result, &name) == CUDA_SUCCESS &&
                        cuGetErrorString(result, &meaning) == CUDA_SUCCESS;
  const std::string cause =
      is_known ? std::string(meaning) + " (" + name + ")" : "CUDA error " + std::to_string(result);
  throw Failure(CodeOf(result), "cannot " + std::string(action) + ": " + cause);
}

}  // namespace tenon::plugin::cuda
