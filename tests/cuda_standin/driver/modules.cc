// Loading PTX, and launching its kernels within a device's limits.
#include <algorithm>
#include <cfenv>
#include <cstring>

#include "driver/state.h"

namespace cuda_standin {
namespace {

// Kernels run on a thread of the host's, whose floating-point mode a GPU would never see.
class DeviceFloatMode {
 public:
  DeviceFloatMode() {
    std::fegetenv(&hosts_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DeviceFloatMode() { std::fesetenv(&hosts_); }

 private:
  std::fenv_t hosts_;
};

constexpr int kRegistersPerThread =
    32;  // What a full multiprocessor allows; the stand-in counts none.

struct Function {
  ptx::Kernel kernel;
  std::weak_ptr<Module> module;
  Context* context;
  int max_dynamic_shared_bytes;
  int carveout = -1;
};

using Functions = Handles<CUfunction, Function>;

int Limit(CUdevice_attribute attribute) { return DeviceAttribute(attribute, 0); }

void CheckVersions(const ptx::Syntax& syntax) {
  // CUDA 12.x reads PTX 8.x, and 13.x reads 9.x.
  const int64_t version = Setting("CUDA_STANDIN_VERSION", CUDA_VERSION);
  Require(syntax.version <= (version / 1000 - 4) * 10 + version % 1000 / 10,
          CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX version is newer than the driver");
  const int capability = Global<Machine>().capability;
  Require(syntax.target_is_exact ? syntax.target == capability : syntax.target <= capability,
          CUDA_ERROR_INVALID_PTX, "the device cannot run the module's .target");
}

CUmodule Load(const void* image) {
  const auto module = std::make_shared<Module>();
  Context& context = CurrentContext();
  module->context = &context;
  const std::string_view text(&Deref(static_cast<const char*>(image)));
  Require(text.find(".version") != text.npos, CUDA_ERROR_INVALID_IMAGE,
          "the stand-in loads only PTX text");
  const ptx::Syntax syntax = ptx::Parse(text);
  CheckVersions(syntax);
  const auto place = [&](std::string_view name, std::span<const std::byte> contents) {
    const CUdeviceptr address = Allocate(context, contents.size());
    Allocation& allocation = Global<Memory>().device.at(address);
    allocation.of_module = true;
    std::ranges::copy(contents, Contents(allocation));
    return module->variables[std::string(name)] = address;
  };
  for (ptx::Kernel& kernel : ptx::Decode(syntax, place)) {
    const auto [entry, is_new] = module->functions.try_emplace(kernel.name);
    Require(is_new, CUDA_ERROR_INVALID_PTX, "two entries have the same name");
    const int dynamic_bytes = Limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK) -
                              static_cast<int>(kernel.shared_bytes);
    entry->second = Global<Functions>().Add(
        std::make_shared<Function>(Function{std::move(kernel), module, &context, dynamic_bytes}));
  }
  return Global<Modules>().Add(module);
}

// Fills a log buffer among JIT options, and replaces its size by the length written.
void WriteLog(std::span<const CUjit_option> options, void** values, CUjit_option buffer_option,
              CUjit_option size_option, const std::string& text) {
  const auto buffer = std::ranges::find(options, buffer_option);
  const auto size = std::ranges::find(options, size_option);
  if (buffer == options.end() || size == options.end()) return;
  void*& size_value = values[size - options.begin()];
  const auto room = static_cast<unsigned>(reinterpret_cast<uintptr_t>(size_value));
  if (room == 0) return;
  auto* const log = static_cast<char*>(values[buffer - options.begin()]);
  const uintptr_t length = text.copy(log, room - 1);
  log[length] = '\0';
  size_value = reinterpret_cast<void*>(length);  // NOLINT(performance-no-int-to-ptr)
}

std::vector<std::byte> PackParameters(const ptx::Kernel& kernel, void** each, void** extra) {
  std::vector<std::byte> packed(kernel.parameter_bytes);
  RequireValue(each == nullptr || extra == nullptr, "parameters are given in both ways");
  if (packed.empty()) return packed;
  if (each != nullptr) {
    for (const auto& [offset, bytes] : kernel.parameters) {
      std::memcpy(&packed[offset], &Deref(static_cast<std::byte*>(*each++)), bytes);
    }
    return packed;
  }
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; Deref(extra) != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else {
      RequireValue(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE, "unknown entry in `extra`");
      size = static_cast<const size_t*>(extra[1]);
    }
  }
  RequireValue(buffer != nullptr && size != nullptr, "`extra` lacks the buffer or its size");
  RequireValue(*size >= packed.size(),
               "the parameter buffer is smaller than the kernel's parameters");
  Require(*size == packed.size(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
          "the parameter buffer is larger than the kernel's parameters");
  std::memcpy(packed.data(), buffer, packed.size());
  return packed;
}

void CheckLimits(const Function& function, const ptx::Launch& launch) {
  const ptx::Kernel& kernel = function.kernel;
  const auto require = [&](bool condition, const char* message) {
    if (!condition) throw Error{CUDA_ERROR_INVALID_VALUE, "kernel " + kernel.name + ": " + message};
  };
  for (int axis = 0; axis < 3; ++axis) {
    const auto within = [&](uint32_t extent, CUdevice_attribute x_limit) {
      return extent >= 1 && extent <= Limit(static_cast<CUdevice_attribute>(x_limit + axis));
    };
    require(within(launch.grid[axis], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
            "the grid is empty or too large");
    require(within(launch.block[axis], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
            "the block is empty or too large");
  }
  require(launch.block[0] * launch.block[1] * launch.block[2] <= kernel.max_threads,
          "the block has more threads than the device or .maxntid allows");
  require(
      kernel.required_threads.empty() || std::ranges::equal(kernel.required_threads, launch.block),
      "the block differs from .reqntid");
  require(launch.dynamic_shared_bytes <= function.max_dynamic_shared_bytes,
          "more dynamic shared memory than the function's attribute allows");
}

void LaunchKernel(const CUDA_KERNEL_NODE_PARAMS& launch, CUstream handle) {
  const auto stream = StreamOfCurrentContext(handle);
  Command command = KernelCommand(launch);
  Require(command.owners[0] == stream->context, CUDA_ERROR_INVALID_HANDLE,
          "the function does not belong to the current context");
  Submit(stream, std::move(command));
}

int FunctionAttribute(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return static_cast<int>(function.kernel.max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(function.kernel.shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(function.kernel.local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kRegistersPerThread;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return Global<Machine>().capability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return function.carveout;
    default:
      RequireValue(attribute < CU_FUNC_ATTRIBUTE_MAX, "no such attribute");
      return 0;
  }
}

}  // namespace

Module::~Module() {
  for (const auto& [name, function] : functions) Global<Functions>().live.erase(function);
  for (const auto& [name, address] : variables) {
    const auto freed = Global<Memory>().device.extract(address);
    if (!freed.empty()) Refund(freed.mapped());
  }
}

Command KernelCommand(const CUDA_KERNEL_NODE_PARAMS& launch) {
  const auto function = Global<Functions>().Get(launch.func);
  ptx::Launch packed{{launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                     {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
                     launch.sharedMemBytes,
                     PackParameters(function->kernel, launch.kernelParams, launch.extra)};
  CheckLimits(*function, packed);
  auto run = [function, packed = std::move(packed)] {
    if (function->module.expired()) {
      throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "kernel " + function->kernel.name + ": its module has been unloaded"};
    }
    ++Counter("kernels_run");
    const DeviceFloatMode float_mode;
    ptx::Run(function->kernel, packed, RegionForKernel);
  };
  return {CU_GRAPH_NODE_TYPE_KERNEL, std::move(run), {function->context}};
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return Call(__func__, [&] { Deref(module) = Load(image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return Call(__func__, [&] {
    RequireValue(count == 0 || (options != nullptr && values != nullptr), "null options");
    const auto write_logs = [&](const std::string& errors) {
      WriteLog({options, count}, values, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
               "");
      WriteLog({options, count}, values, CU_JIT_ERROR_LOG_BUFFER,
               CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors);
    };
    try {
      Deref(module) = Load(image);
    } catch (const Error& error) {
      write_logs(error.message);
      throw;
    }
    write_logs("");
  });
}

// Like NVIDIA's driver, waits for the context's work first.
CUresult cuModuleUnload(CUmodule handle) {
  return Call(__func__, [&] {
    Context& context = CurrentContext();
    Require(Global<Modules>().Get(handle)->context == &context, CUDA_ERROR_INVALID_CONTEXT,
            "the module does not belong to the current context");
    RunUntil(Now(context));
    Global<Modules>().Remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return Call(__func__, [&] {
    CurrentContext();
    const auto module = Global<Modules>().Get(handle);
    const auto found = module->functions.find(&Deref(name));
    Require(found != module->functions.end(), CUDA_ERROR_NOT_FOUND);
    Deref(function) = found->second;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule handle, const char* name) {
  return Call(__func__, [&] {
    CurrentContext();
    const auto module = Global<Modules>().Get(handle);
    const auto found = module->variables.find(&Deref(name));
    Require(found != module->variables.end(), CUDA_ERROR_NOT_FOUND);
    if (address != nullptr) *address = found->second;
    if (bytes != nullptr) *bytes = Global<Memory>().device.at(found->second).bytes;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return Call(__func__, [&] {
    Deref(value) = FunctionAttribute(*Global<Functions>().Get(function), attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return Call(__func__, [&] {
    const auto function = Global<Functions>().Get(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      RequireValue(value >= -1 && value <= 100, "the carveout is not a percentage");
      function->carveout = value;
      return;
    }
    RequireValue(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 "the attribute cannot be set");
    RequireValue(value >= 0 && value + function->kernel.shared_bytes <=
                                   Limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                 "more shared memory than the device has for a block");
    function->max_dynamic_shared_bytes = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t dynamic_shared_bytes) {
  return Call(__func__, [&] {
    RequireValue(threads > 0, "the block is empty");
    const size_t shared_bytes = Global<Functions>().Get(function)->kernel.shared_bytes +
                                dynamic_shared_bytes +
                                Limit(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    const int warps = (threads + ptx::kWarpSize - 1) / ptx::kWarpSize;
    Deref(blocks) = std::min(
        {Limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
         Limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / ptx::kWarpSize / warps,
         static_cast<int>(Limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) /
                          std::max<size_t>(shared_bytes, 1))});
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return Call(__func__, [&] {
    LaunchKernel({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                  parameters, extra},
                 stream);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  return Call(__func__, [&] {
    const CUlaunchConfig& c = Deref(config);
    Require(c.numAttrs == 0, CUDA_ERROR_NOT_SUPPORTED, "the stand-in knows no launch attributes");
    LaunchKernel({function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY,
                  c.blockDimZ, c.sharedMemBytes, parameters, extra},
                 c.hStream);
  });
}
