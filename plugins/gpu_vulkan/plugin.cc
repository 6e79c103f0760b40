// The Vulkan plugin's table. Only `execute` returns before its work is done.
#include "common/backend_calls.h"
#include "common/lapack/claims.h"
#include "common/parallel_for.h"
#include "common/serialization.h"
#include "gpu_vulkan/backend.h"
#include "gpu_vulkan/spirv/render.h"

namespace tenon::plugin::vulkan {
namespace {

// For work after which the caller owns nothing, so that the validation layer's findings can fail
// it.
template <typename Work>
TenonError* Validated(TenonBackend* backend, const Work& work) {
  return Guard(backend->host(), [&] {
    work();
    backend->instance().ThrowFindings();
  });
}

TenonError* DescribeDevice(TenonBackend* backend, int32_t device,
                           TenonDeviceDescription* description) {
  return Guard(backend->host(), [&] { backend->device(device).Describe(*description); });
}

TenonError* DescribeTarget(TenonBackend* backend, const char* target,
                           TenonDeviceDescription* description) {
  return Guard(backend->host(), [&] { Describe(TargetNamed(target), *description); });
}

TenonError* Compile(TenonBackend* backend, const char* target_name, const TenonModule* module,
                    const TenonCompileOutput* output) {
  return Guard(backend->host(), [&] {
    const SpirvTarget target = TargetNamed(target_name);
    CompiledModule image = {target.name(),
                            std::vector<CompiledModule::Kernel>(module->function_count)};
    ParallelFor(backend->host(), std::ssize(image.kernels), [&](int64_t i) {
      const TenonFunction& function = *module->functions[i];
      WithContext(function.name, [&] { image.kernels[i] = Render(target, function); });
    });
    Writer writer(CompiledModule::kMagic);
    writer(image);
    output->append_code(output->context, writer.bytes().data(), writer.bytes().size());
    if (!output->append_listing) return;
    for (const CompiledModule::Kernel& kernel : image.kernels) {
      output->append_listing(output->context, (kernel.name + ".spv").c_str(), kernel.spirv.data(),
                             kernel.spirv.size());
    }
  });
}

TenonError* Load(TenonBackend* backend, int32_t index, const void* code, size_t size,
                 TenonProgram** program) {
  return Guard(backend->host(), [&] {
    const TenonBackend::Device& device = backend->device(index);
    CompiledModule image;
    Reader({static_cast<const char*>(code), size}, CompiledModule::kMagic, "vulkan")(image);
    const SpirvTarget target = TargetNamed(image.target);
    if (!target.RunsOn(device.target) ||
        device.gpu->card().WithValidModes(target).features != target.features) {
      throw Failure(TENON_FAILED_PRECONDITION, "the code was compiled for " + image.target +
                                                   ", and the device is " + device.target.name());
    }
    *program = device.gpu->Load(image).release();
  });
}

void Unload(TenonBackend* /*backend*/, TenonProgram* program) { delete program; }

TenonError* Allocate(TenonBackend* backend, int32_t device, uint64_t size, TenonMemory** memory) {
  return Guard(backend->host(),
               [&] { *memory = backend->device(device).gpu->Allocate(size).release(); });
}

void Free(TenonBackend* /*backend*/, TenonMemory* memory) { delete memory; }

TenonError* Write(TenonBackend* backend, int32_t device, const void* source,
                  const TenonBinding* destination, TenonFence** done) {
  *done = nullptr;
  return Validated(backend, [&] { backend->device(device).gpu->Write(source, *destination); });
}

TenonError* Read(TenonBackend* backend, int32_t device, const TenonBinding* source,
                 void* destination, TenonFence** done) {
  *done = nullptr;
  return Validated(backend, [&] { backend->device(device).gpu->Read(*source, destination); });
}

TenonError* Execute(TenonBackend* backend, int32_t device, TenonProgram* program,
                    const TenonSegment* segment, TenonFence** done) {
  *done = nullptr;
  return Guard(backend->host(),
               [&] { *done = backend->device(device).gpu->Execute(program, *segment).release(); });
}

TenonError* Wait(TenonBackend* backend, TenonFence* fence) {
  const std::unique_ptr<TenonFence> owned(fence);
  return Validated(backend, [&] { fence->Wait(); });
}

const char* Library(TenonBackend* backend, int32_t /*op*/) {
  return backend->lapack().path().c_str();
}

TenonError* ClaimOp(TenonBackend* backend, const char* /*target*/, const TenonClaim* claim,
                    TenonClaimTerms* terms) {
  return Guard(backend->host(), [&] { Claim(backend->lapack(), *claim, *terms); });
}

const void* Extension(TenonBackend* /*backend*/, const char* name) {
  static constexpr TenonClaimsExtension kClaims = {sizeof(TenonClaimsExtension), kOpsWithoutKernels,
                                                   Library, ClaimOp};
  return std::string_view(name) == TENON_EXTENSION_CLAIMS ? &kClaims : nullptr;
}

constexpr TenonPlugin kPlugin = {
    .struct_size = sizeof(TenonPlugin),
    .abi_major = TENON_PLUGIN_ABI_MAJOR,
    .abi_minor = TENON_PLUGIN_ABI_MINOR,
    .name = "vulkan",
    .version = TENON_VERSION,
    .open = Open,
    .close = Close,
    .device_count = DeviceCount,
    .describe_device = DescribeDevice,
    .describe_target = DescribeTarget,
    .compile = Compile,
    .load = Load,
    .unload = Unload,
    .allocate = Allocate,
    .free = Free,
    .write = Write,
    .read = Read,
    .execute = Execute,
    .wait = Wait,
    .extension = Extension,
    .why_no_devices = WhyNoDevices,
};

}  // namespace
}  // namespace tenon::plugin::vulkan

const TenonPlugin* tenon_plugin_entry(uint32_t /*abi_major*/, uint32_t /*abi_minor*/) {
  return &tenon::plugin::vulkan::kPlugin;
}
