// The CPU plugin's table. All of its work is done before a call returns, so it makes no fences.
#include <dlfcn.h>

#include <charconv>
#include <string_view>

#include "c_api/tenon_collectives.h"
#include "common/failure.h"
#include "common/lapack/claims.h"
#include "common/serialization.h"
#include "cpu/backend.h"
#include "cpu/compiler.h"
#include "cpu/memory.h"
#include "cpu/program.h"
#include "cpu/standalone/library.h"
#include "cpu/target.h"
#include "os/memory.h"
#include "os/process.h"

namespace tenon::plugin::cpu {
namespace {

constexpr int32_t kMaxDevices = 4096;

int32_t RequestedDeviceCount(const TenonHost& host) {
  const char* option = host.option(&host, "cpu_devices");
  if (!option) return 1;
  const std::string_view text = option;
  int32_t count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  if (end == text.end() && count >= 1 && count <= kMaxDevices) return count;
  throw Failure(TENON_INVALID_ARGUMENT, "cpu_devices must be a number from 1 to " +
                                            std::to_string(kMaxDevices) + ", not '" + option + "'");
}

TenonError* Open(const TenonHost* host, TenonBackend** backend) {
  return Guard(*host, [&] { *backend = new TenonBackend{*host, RequestedDeviceCount(*host)}; });
}

void Close(TenonBackend* backend) { delete backend; }

int32_t DeviceCount(TenonBackend* backend) { return backend->device_count; }

TenonError* DescribeTarget(TenonBackend* backend, const char* target,
                           TenonDeviceDescription* description) {
  return Guard(backend->host, [&] {
    Describe(TargetNamed(target), backend->host.thread_count, backend->generates_directly,
             *description);
  });
}

TenonError* DescribeDevice(TenonBackend* backend, int32_t /*device*/,
                           TenonDeviceDescription* description) {
  return DescribeTarget(backend, kHostTarget, description);
}

TenonError* CompileModule(TenonBackend* backend, const char* target, const TenonModule* module,
                          const TenonCompileOutput* output) {
  return Guard(backend->host, [&] {
    Compile(backend->host, TargetNamed(target), *module, backend->generates_directly, *output);
  });
}

TenonError* CompileStandalone(TenonBackend* backend, const char* target,
                              const TenonStandaloneProgram* program,
                              const TenonCompileOutput* library, const TenonCompileOutput* header) {
  return Guard(backend->host, [&] {
    CompileLibrary(backend->host, TargetNamed(target), *program, *library, *header);
  });
}

TenonError* Load(TenonBackend* backend, int32_t /*device*/, const void* code, size_t size,
                 TenonProgram** program) {
  return Guard(backend->host, [&] {
    ObjectFiles files;
    Reader({static_cast<const char*>(code), size}, ObjectFiles::kMagic, "cpu")(files);
    *program = new TenonProgram(files);
  });
}

void Unload(TenonBackend* /*backend*/, TenonProgram* program) { delete program; }

TenonError* Allocate(TenonBackend* backend, int32_t /*device*/, uint64_t size,
                     TenonMemory** memory) {
  return Guard(backend->host, [&] { *memory = new TenonMemory(size); });
}

void Free(TenonBackend* /*backend*/, TenonMemory* memory) { delete memory; }

// Small blocks are in the C library's heap.
void Trim(TenonBackend* /*backend*/, int32_t /*device*/) { os::TrimHeap(); }

TenonError* Write(TenonBackend* backend, int32_t /*device*/, const void* source,
                  const TenonBinding* destination, TenonFence** done) {
  *done = nullptr;
  Copy(backend->host, AddressOf(*destination), source, destination->size);
  return nullptr;
}

TenonError* Read(TenonBackend* backend, int32_t /*device*/, const TenonBinding* source,
                 void* destination, TenonFence** done) {
  *done = nullptr;
  Copy(backend->host, destination, AddressOf(*source), source->size);
  return nullptr;
}

TenonError* ExecuteSegment(TenonBackend* backend, int32_t /*device*/, TenonProgram* program,
                           const TenonSegment* segment, TenonFence** done) {
  *done = nullptr;
  return Guard(backend->host, [&] { Execute(*backend, program, *segment); });
}

void* HostAddress(TenonBackend* /*backend*/, TenonMemory* memory) { return memory->address; }

TenonError* Wrap(TenonBackend* backend, int32_t /*device*/, void* address, uint64_t /*size*/,
                 TenonMemory** memory) {
  return Guard(backend->host, [&] { *memory = new TenonMemory(address); });
}

const char* Library(TenonBackend* backend, int32_t /*op*/) {
  return backend->lapack.path().c_str();
}

TenonError* ClaimOp(TenonBackend* backend, const char* /*target*/, const TenonClaim* claim,
                    TenonClaimTerms* terms) {
  return Guard(backend->host, [&] { Claim(backend->lapack, *claim, *terms); });
}

// Gloo is in a library beside this one, so that the plugin loads where Gloo is not installed.
const void* FindCollectives() {
  const std::string path = os::LibraryPathOf(&kMaxDevices);
  if (path.empty()) return nullptr;
  const std::string sibling = path.substr(0, path.rfind('/') + 1) + "libtenon_gloo.so";
  void* library = dlopen(sibling.c_str(), RTLD_NOW | RTLD_LOCAL);
  return library ? dlsym(library, "tenon_gloo_collectives") : nullptr;
}

const void* Extension(TenonBackend* /*backend*/, const char* name) {
  static constexpr TenonHostMemoryExtension kHostMemory = {sizeof(TenonHostMemoryExtension),
                                                           HostAddress, Wrap};
  static constexpr TenonClaimsExtension kClaims = {sizeof(TenonClaimsExtension), kFactorizations,
                                                   Library, ClaimOp};
  static constexpr TenonStandaloneExtension kStandalone = {sizeof(TenonStandaloneExtension),
                                                           CompileStandalone};
  if (std::string_view(name) == TENON_EXTENSION_STANDALONE) return &kStandalone;
  if (std::string_view(name) == TENON_EXTENSION_COLLECTIVES) return FindCollectives();
  if (std::string_view(name) == TENON_EXTENSION_CLAIMS) return &kClaims;
  return std::string_view(name) == TENON_EXTENSION_HOST_MEMORY ? &kHostMemory : nullptr;
}

constexpr TenonPlugin kPlugin = {
    .struct_size = sizeof(TenonPlugin),
    .abi_major = TENON_PLUGIN_ABI_MAJOR,
    .abi_minor = TENON_PLUGIN_ABI_MINOR,
    .name = "cpu",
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
    .execute = ExecuteSegment,
    .extension = Extension,
    .trim = Trim,
};

}  // namespace
}  // namespace tenon::plugin::cpu

const TenonPlugin* tenon_plugin_entry(uint32_t /*abi_major*/, uint32_t /*abi_minor*/) {
  return &tenon::plugin::cpu::kPlugin;
}
