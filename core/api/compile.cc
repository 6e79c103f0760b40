#include "core/plan/compile.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "absl/strings/str_split.h"
#include "core/api/dump_folder.h"
#include "core/api/handles.h"
#include "core/passes/partition/device_program.h"
#include "core/runtime/custom_calls.h"
#include "core/runtime/float_mode.h"

namespace tenon {
namespace {

using ExecutableRef = std::shared_ptr<const TenonExecutable::Copies>;

// All that one compilation needs.
struct Request {
  const Program& program;
  std::vector<std::shared_ptr<Device>> devices;
  TenonDeviceDescription target;
  PassOptions options;
  std::string whole_ops;  // Those that the partitioner could not split.
};

absl::StatusOr<Assignment> ChooseAssignment(const Program& program,
                                            const TenonCompileOptions& options,
                                            const Cluster& cluster, int device) {
  const Assignment* given = options.assignment != nullptr ? &options.assignment->value : nullptr;
  int replicas = given != nullptr ? given->replicas : program.replica_count;
  int partitions = given != nullptr ? given->partitions : program.partition_count;
  if (options.replica_count != 0) replicas = options.replica_count;
  if (options.partition_count != 0) partitions = options.partition_count;
  if (const int64_t count = int64_t{replicas} * partitions; count > cluster.device_count()) {
    return InvalidArgument(program.name, " needs ", count, " devices, for ", replicas,
                           " replicas of ", partitions, " partitions, but plugin ",
                           cluster.backend().plugin().file.name, " has ", cluster.device_count());
  }
  if (given == nullptr) {
    const int32_t id = cluster.GlobalId(device);
    return Assignment::Create(replicas, partitions,
                              replicas == 1 && partitions == 1 ? &id : nullptr);
  }
  if (replicas != given->replicas || partitions != given->partitions) {
    return InvalidArgument("the assignment ", given->ToString(), " does not have ", replicas,
                           " replicas of ", partitions, " partitions");
  }
  if (const int32_t last = std::ranges::max(given->devices); last >= cluster.device_count()) {
    return InvalidArgument("the assignment has device ", last, ", but there are only ",
                           cluster.device_count());
  }
  return *given;
}

// Finds the devices of the handle's places that are in this process.
std::vector<std::shared_ptr<Device>> PlaceCopies(const TenonClient& client,
                                                 TenonExecutable& handle) {
  const Cluster& cluster = client.launcher->cluster();
  std::vector<std::shared_ptr<Device>> devices;
  for (const int32_t id : handle.assignment.value.devices) {
    handle.copy_at.push_back(cluster.IsLocal(id) ? static_cast<int>(devices.size()) : -1);
    if (cluster.IsLocal(id)) devices.push_back(client.devices[cluster.LocalIndex(id)]);
  }
  if (devices.empty()) devices.push_back(client.devices[0]);  // To answer questions about it.
  return devices;
}

absl::StatusOr<TenonDeviceDescription> ChooseTarget(const Device& device, const char* name) {
  const absl::string_view target = absl::NullSafeStringView(name);
  if (target.empty() || target == device.description().target) return device.description();
  return device.backend().DescribeTarget(name);
}

PassOptions PassOptionsOf(const TenonCompileOptions& options) {
  return {.fast_math = options.fast_math != 0,
          .verify_each_pass = options.verify_passes != 0,
          .disabled_passes = absl::StrSplit(absl::NullSafeStringView(options.disabled_passes),
                                            absl::ByAnyChar(", "), absl::SkipEmpty())};
}

CallProviders ProvidersFor(const Request& request) {
  const Backend& backend = request.devices[0]->backend();
  // To name a library a plugin must open it, which most programs can be spared.
  const TenonClaimsExtension* claims = backend.claims();
  const uint64_t ops = claims != nullptr ? claims->ops & OpsToOffer(*request.program.main) : 0;
  std::string libraries;
  for (int32_t op = 0; ops >> op != 0; ++op) {
    if ((ops >> op & 1) == 0) continue;
    absl::StrAppend(&libraries, absl::NullSafeStringView(claims->library(backend.handle(), op)),
                    "\n");
  }
  return {.offer = [&backend, target = std::string(request.target.target)](
                       const TenonClaim& claim) { return backend.Offer(target.c_str(), claim); },
          .find_function =
              [&backend](const std::string& target) {
                return FindCustomFunction(backend.plugin().file.name, target).status();
              },
          .libraries = std::move(libraries),
          .offers_dots = (ops >> TENON_CLAIM_DOT & 1) != 0};
}

Target TargetOf(const TenonDeviceDescription& description) {
  return {.flops_per_second = description.flops_per_second,
          .bytes_per_second = description.bytes_per_second,
          .parallel_units = description.parallel_units,
          .vector_bytes = description.vector_bytes,
          .vector_registers = description.vector_registers,
          .has_fast_fma = description.has_fast_fma != 0,
          .cache_bytes = description.cache_bytes,
          .converts_f16 = (description.element_types >> TENON_TYPE_F16 & 1) != 0,
          .subgroup_size = description.subgroup_size,
          .max_group_size = description.max_group_size,
          .shared_bytes = description.shared_bytes};
}

absl::StatusOr<ExecutableRef> Compile(const Request& request) {
  const DefaultFloatMode float_mode;  // For constant folding.
  TENON_ASSIGN_OR_RETURN(Plan plan,
                         CompileToPlan(request.program, TargetOf(request.target), request.options));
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
    const std::string name = DumpFolder::NameFor(request.program.name, fingerprint.ToHex());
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
absl::Status Build(TenonClient& client, const TenonComputation& computation,
                   const TenonCompileOptions& options, TenonExecutable& handle) {
  const Assignment& assignment = handle.assignment.value;
  const Program& source = computation.program;
  std::optional<Program> per_device;
  std::string whole_ops;
  if (assignment.size() > 1 || source.replica_count > 1 || source.partition_count > 1) {
    TENON_ASSIGN_OR_RETURN(per_device, ToDeviceProgram(source, assignment.replicas,
                                                       assignment.partitions, &whole_ops));
  }
  handle.signature = per_device ? std::make_shared<SignatureView>(*per_device, &source.signature)
                                : computation.signature;
  Request request = {.program = per_device ? *per_device : source,
                     .devices = PlaceCopies(client, handle),
                     .options = PassOptionsOf(options),
                     .whole_ops = std::move(whole_ops)};
  TENON_ASSIGN_OR_RETURN(request.target, ChooseTarget(*request.devices[0], options.target));
  request.options.calls = ProvidersFor(request);
  const Fingerprint fingerprint = FingerprintOf(request.program, request.options, request.target);
  handle.fingerprint = fingerprint.ToHex();
  if (!absl::NullSafeStringView(options.dump_folder).empty()) {
    TENON_ASSIGN_OR_RETURN(handle.copies, CompileWithDump(request, options.dump_folder));
  } else {
    TENON_ASSIGN_OR_RETURN(const auto found, CompileOnce(request, fingerprint, client.cache));
    handle.copies = std::static_pointer_cast<const TenonExecutable::Copies>(found.value);
    handle.info.cache_hit = found.hit;
  }
  if (!handle.any().feeds().empty())
    handle.feeds = std::make_shared<std::vector<Feeds>>(assignment.replicas);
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
    TENON_RETURN_IF_ERROR(FindDevice(client, device).status());
    TENON_ASSIGN_OR_RETURN(
        Assignment assignment,
        ChooseAssignment(computation->program, given, client->launcher->cluster(), device));
    auto handle =
        std::make_unique<TenonExecutable>(TenonAssignment(std::move(assignment)), client->launcher);
    TENON_RETURN_IF_ERROR(Build(*client, *computation, given, *handle));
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
