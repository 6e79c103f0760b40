#include "gpu_cuda/program.h"

#include <array>
#include <bit>

#include "common/parallel_for.h"
#include "gpu_cuda/image.h"

namespace tenon::plugin::cuda {
namespace {

std::string NamesIn(const Image& image, uint64_t part) {
  std::string names;
  for (const Image::Kernel& kernel : image.kernels) {
    if (kernel.part == part) names += (names.empty() ? "" : ", ") + kernel.name;
  }
  return names;
}

CUmodule LoadPart(const Driver& driver, const Image& image, uint64_t part) {
  std::array<char, 4096> log = {};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(log.size() - 1)};
  CUmodule module = nullptr;
  const CUresult result = driver.cuModuleLoadDataEx(&module, image.parts[part].c_str(),
                                                    options.size(), options.data(), values.data());
  if (result == CUDA_SUCCESS) return module;
  const std::string remarks = log[0] != '\0' ? std::string(" (") + log.data() + ")" : "";
  driver.Fail(result, "load the PTX of " + NamesIn(image, part) + remarks);
}

}  // namespace
}  // namespace tenon::plugin::cuda

using namespace tenon::plugin;

TenonProgram::TenonProgram(const TenonHost& host, const cuda::Context& context, int32_t device,
                           std::string_view code)
    : device(device) {
  const cuda::Driver& driver = context.driver();
  cuda::Image image;
  Reader(code, cuda::Image::kMagic, "cuda")(image);
  if (const int capability = context.card().Capability(); image.capability > capability) {
    throw Failure(TENON_FAILED_PRECONDITION,
                  "the code was compiled for sm_" + std::to_string(image.capability) +
                      ", and the device is sm_" + std::to_string(capability));
  }
  while (modules.size() < image.parts.size()) modules.emplace_back(nullptr, driver.cuModuleUnload);
  ParallelFor(host, std::ssize(modules), [&](int64_t part) {
    const cuda::Context::Scope scope(context);
    modules[part].reset(cuda::LoadPart(driver, image, part));
  });
  for (const cuda::Image::Kernel& kernel : image.kernels) {
    CUfunction function = nullptr;
    driver.Check(driver.cuModuleGetFunction(&function, modules.at(kernel.part).get(),
                                            cuda::SymbolOf(kernel.name).c_str()),
                 "load kernel " + kernel.name);
    const auto shared_bytes = static_cast<int>(kernel.dynamic_shared_bytes);
    if (shared_bytes > 0) {
      driver.Check(driver.cuFuncSetAttribute(
                       function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
                   "give shared memory to kernel " + kernel.name);
    }
    kernels.push_back({kernel.name, function, kernel.binding_count,
                       static_cast<unsigned>(kernel.group_size),
                       static_cast<unsigned>(shared_bytes)});
  }
}

const TenonProgram::Kernel& TenonProgram::KernelOf(const TenonCommand& command) const {
  if (command.kernel < 0 || command.kernel >= std::ssize(kernels) ||
      kernels[command.kernel].binding_count > command.slot_count) {
    throw Failure(TENON_INVALID_ARGUMENT, "function " + std::to_string(command.kernel) +
                                              " is not a kernel with " +
                                              std::to_string(command.slot_count) + " bindings");
  }
  const Kernel& kernel = kernels[command.kernel];
  if (command.task_count > INT32_MAX) {
    throw Failure(TENON_INVALID_ARGUMENT, "kernel " + kernel.name + " has " +
                                              std::to_string(command.task_count) +
                                              " tasks, but a GPU allows 2^31 - 1");
  }
  return kernel;
}
