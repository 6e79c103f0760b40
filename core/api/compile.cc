#include "core/plan/compile.h"

#include <chrono>

#include "core/api/dump_folder.h"
#include "core/api/handles.h"
#include "core/api/request.h"
#include "core/runtime/custom_calls.h"
#include "core/runtime/float_mode.h"

namespace tenon {
namespace {

using ExecutableRef = std::shared_ptr<const TenonExecutable::Copies>;

absl::StatusOr<ExecutableRef> Compile(const Request& request) {
  const DefaultFloatMode float_mode;  // For constant folding.
  TENON_ASSIGN_OR_RETURN(
      Plan plan, CompileToPlan(request.program(), TargetOf(request.target), request.options));
  if (request.options.dump) {
    std::string kernels;
    for (const Function& function : plan.functions)
      absl::StrAppend(&kernels, Print(function), "\n");
    request.options.dump("kernels.txt", kernels);
    request.options.dump("plan.txt", Print(plan));
    if (!request.whole_ops.empty()) request.options.dump("unpartitioned.txt", request.whole_ops);
  }
  TENON_ASSIGN_OR_RETURN(
      TenonExecutable::Copies copies,
      Executable::Load(std::move(plan), request.devices, request.target, request.options.dump));
  return std::make_shared<const TenonExecutable::Copies>(std::move(copies));
}

absl::StatusOr<ExecutableRef> CompileWithDump(Request request, std::string path) {
  DumpFolder folder(std::move(path));
  TENON_RETURN_IF_ERROR(folder.status());
  request.options.dump = std::bind_front(&DumpFolder::Write, &folder);
  TENON_ASSIGN_OR_RETURN(ExecutableRef executable, Compile(request));
  TENON_RETURN_IF_ERROR(folder.status());
  return executable;
}

// The client's own dump, if it has one, gets a folder for each program that misses the cache.
absl::StatusOr<CompilationCache::Found> CompileOnce(const Request& request,
                                                    const Fingerprint& fingerprint,
                                                    CompilationCache& cache) {
  const auto compile = [&]() -> absl::StatusOr<CompilationCache::Compiled> {
    const char* dump = request.devices[0]->backend().options().Find("dump");
    const std::string name = DumpFolder::NameFor(request.program().name, fingerprint.ToHex());
    TENON_ASSIGN_OR_RETURN(const ExecutableRef executable,
                           dump != nullptr ? CompileWithDump(request, absl::StrCat(dump, "/", name))
                                           : Compile(request));
    const Executable& each = *executable->front();
    return CompilationCache::Compiled{executable, each.footprint() * std::ssize(*executable),
                                      each.plan().constant_bytes};
  };
  CompilationCache::Key key = {fingerprint};
  for (const auto& device : request.devices) key.devices.push_back(device->index());
  return cache.GetOrCompile(key, compile);
}

void FillInfo(TenonExecutable& handle) {
  const Executable& executable = handle.any();
  const Plan& plan = executable.plan();
  TenonExecutableInfo& info = handle.info;
  info.struct_size = sizeof info;
  info.fingerprint = handle.fingerprint.c_str();
  info.device = executable.device()->index();
  info.flops = plan.flops;
  info.bytes_accessed = plan.bytes_accessed;
  info.kernel_count = executable.kernel_count();
  info.code_bytes = executable.code_bytes();
  info.constant_bytes = plan.constant_bytes;
  info.temporary_bytes = plan.arena_bytes;
  for (const Port& port : handle.signature->parameters()) info.argument_bytes += port.shape.bytes();
  for (size_t i = 0; i < plan.result_donors.size(); ++i) {
    const int64_t bytes = handle.signature->results()[i].shape.bytes();
    info.result_bytes += bytes;
    if (plan.result_donors[i] >= 0) info.aliased_bytes += bytes;
  }
}

// Gives a handle that has its assignment all the rest.
absl::Status Build(TenonClient& client, const TenonComputation& computation, const Request& request,
                   const TenonCompileOptions& options, TenonExecutable& handle) {
  handle.copy_at = request.copy_at;
  handle.signature = request.rewritten ? std::make_shared<SignatureView>(*request.rewritten,
                                                                         &request.source->signature)
                                       : computation.signature;
  const Fingerprint fingerprint = FingerprintOf(request.program(), request.options, request.target);
  handle.fingerprint = fingerprint.ToHex();
  if (!absl::NullSafeStringView(options.dump_folder).empty()) {
    TENON_ASSIGN_OR_RETURN(handle.copies, CompileWithDump(request, options.dump_folder));
  } else {
    TENON_ASSIGN_OR_RETURN(const auto found, CompileOnce(request, fingerprint, client.cache));
    handle.copies = std::static_pointer_cast<const TenonExecutable::Copies>(found.value);
    handle.info.cache_hit = found.hit;
  }
  if (!handle.any().feeds().empty())
    handle.feeds = std::make_shared<std::vector<Feeds>>(request.assignment.replicas);
  FillInfo(handle);
  return absl::OkStatus();
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_custom_call_register(const char* plugin, const char* target,
                                       TenonCustomCallFunction function, void* context) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(plugin);
    TENON_REQUIRE_POINTER(target);
    TENON_REQUIRE_POINTER(function);
    return RegisterCustomFunction(plugin, target, {function, context});
  });
}

TenonError* tenon_compile(TenonClient* client, int32_t device, const TenonComputation* computation,
                          const TenonCompileOptions* options, TenonExecutable** executable) {
  return Guard([&] {
    const auto start = std::chrono::steady_clock::now();
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(executable);
    TENON_ASSIGN_OR_RETURN(const TenonCompileOptions given,
                           ReadOptions(options, "TenonCompileOptions"));
    TENON_ASSIGN_OR_RETURN(const Request request, MakeRequest(client, device, *computation, given));
    auto handle =
        std::make_unique<TenonExecutable>(TenonAssignment(request.assignment), client->launcher);
    TENON_RETURN_IF_ERROR(Build(*client, *computation, request, given, *handle));
    handle->info.compile_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    *executable = handle.release();
    return absl::OkStatus();
  });
}

void tenon_executable_destroy(TenonExecutable* executable) { delete executable; }

const TenonAssignment* tenon_executable_assignment(const TenonExecutable* executable) {
  return executable != nullptr ? &executable->assignment : nullptr;
}

const TenonSignature* tenon_executable_signature(const TenonExecutable* executable) {
  return executable != nullptr ? executable->signature->view() : nullptr;
}

const TenonExecutableInfo* tenon_executable_info(const TenonExecutable* executable) {
  return executable != nullptr ? &executable->info : nullptr;
}
