// The CUDA plugin's table. Only `execute` returns before its work is done.
#include <string_view>

#include "common/backend_calls.h"
#include "gpu_cuda/backend.h"
#include "gpu_cuda/compiler.h"

namespace tenon::plugin::cuda {
namespace {

// Runs `work` with the device's context current.
template <typename Work>
TenonError* OnDevice(TenonBackend* backend, int32_t device, const Work& work) {
  return Guard(backend->host(), [&] {
    Gpu& gpu = backend->gpu(device);
    const Context::Scope scope(gpu.context());
    work(gpu);
  });
}

TenonError* DescribeDevice(TenonBackend* backend, int32_t device,
                           TenonDeviceDescription* description) {
  return Guard(backend->host(), [&] { backend->card(device).Describe(*description); });
}

TenonError* DescribeTarget(TenonBackend* backend, const char* target,
                           TenonDeviceDescription* description) {
  return Guard(backend->host(), [&] { Describe(TargetNamed(target), *description); });
}

TenonError* CompileModule(TenonBackend* backend, const char* target, const TenonModule* module,
                          const TenonCompileOutput* output) {
  return Guard(backend->host(),
               [&] { Compile(backend->host(), TargetNamed(target), *module, *output); });
}

TenonError* Load(TenonBackend* backend, int32_t device, const void* code, size_t size,
                 TenonProgram** program) {
  return OnDevice(backend, device, [&](Gpu& gpu) {
    *program = new TenonProgram(backend->host(), gpu.context(), device,
                                {static_cast<const char*>(code), size});
  });
}

void Unload(TenonBackend* backend, TenonProgram* program) {
  Gpu& gpu = backend->gpu(program->device);
  const Context::Scope scope(gpu.context(), std::nothrow);
  gpu.Forget(*program);
  delete program;
}

TenonError* Allocate(TenonBackend* backend, int32_t device, uint64_t size, TenonMemory** memory) {
  return OnDevice(backend, device, [&](Gpu& gpu) {
    auto made = std::make_unique<TenonMemory>(device, size);
    made->address = gpu.allocator().Allocate(size);
    *memory = made.release();
  });
}

void Free(TenonBackend* backend, TenonMemory* memory) {
  Gpu& gpu = backend->gpu(memory->device);
  const Context::Scope scope(gpu.context(), std::nothrow);
  gpu.allocator().Free(memory->address, memory->size);
  delete memory;
}

TenonError* Write(TenonBackend* backend, int32_t device, const void* source,
                  const TenonBinding* destination, TenonFence** done) {
  *done = nullptr;
  return OnDevice(backend, device, [&](Gpu& gpu) {
    gpu.transfers().Write(source, AddressOf(*destination), destination->size);
  });
}

TenonError* Read(TenonBackend* backend, int32_t device, const TenonBinding* source,
                 void* destination, TenonFence** done) {
  *done = nullptr;
  return OnDevice(backend, device, [&](Gpu& gpu) {
    gpu.transfers().Read(AddressOf(*source), destination, source->size);
  });
}

TenonError* Execute(TenonBackend* backend, int32_t device, TenonProgram* program,
                    const TenonSegment* segment, TenonFence** done) {
  *done = nullptr;
  return OnDevice(backend, device,
                  [&](Gpu& gpu) { *done = gpu.Execute(*program, *segment).release(); });
}

TenonError* Wait(TenonBackend* backend, TenonFence* fence) {
  const std::unique_ptr<TenonFence> owned(fence);
  TenonError* error = OnDevice(backend, fence->device, [&](Gpu& gpu) { gpu.Wait(*fence); });
  if (fence->on_end) fence->on_end();  // The context is lost.
  return error;
}

TenonError* CopyToPeer(TenonBackend* backend, int32_t source_device, const TenonBinding* source,
                       int32_t destination_device, const TenonBinding* destination,
                       TenonFence** done) {
  *done = nullptr;
  return Guard(backend->host(), [&] {
    backend->links().Copy(backend->gpu(source_device), *source, backend->gpu(destination_device),
                          *destination);
  });
}

const void* Extension(TenonBackend* backend, const char* name) {
  static constexpr TenonPeerCopyExtension kPeerCopy = {sizeof(TenonPeerCopyExtension), CopyToPeer};
  if (std::string_view(name) == TENON_EXTENSION_COLLECTIVES) return OpenCollectives(*backend);
  if (std::string_view(name) == TENON_EXTENSION_CLAIMS) return &backend->claims();
  return std::string_view(name) == TENON_EXTENSION_PEER_COPY ? &kPeerCopy : nullptr;
}

constexpr TenonPlugin kPlugin = {
    .struct_size = sizeof(TenonPlugin),
    .abi_major = TENON_PLUGIN_ABI_MAJOR,
    .abi_minor = TENON_PLUGIN_ABI_MINOR,
    .name = "cuda",
    .version = TENON_VERSION,
    .open = Open,
    .close = Close,
    .device_count = DeviceCount,
    .describe_device = DescribeDevice,
    .describe_target = DescribeTarget,
    .compile = CompileModule,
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
}  // namespace tenon::plugin::cuda

const TenonPlugin* tenon_plugin_entry(uint32_t /*abi_major*/, uint32_t /*abi_minor*/) {
  return &tenon::plugin::cuda::kPlugin;
}
