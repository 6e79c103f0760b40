#include "core/runtime/plugins/backend.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/runtime/errors.h"
#include "core/runtime/process_limits.h"
#include "core/runtime/sized_struct.h"
#include "core/runtime/threads.h"
#include "core/target/matrix_units.h"
#include "os/memory.h"

namespace tenon {
namespace {

// Has `fill` describe a device, and makes sure that the compiler can rely on the result.
template <typename Fill>
absl::StatusOr<TenonDeviceDescription> Describe(const Fill& fill) {
  RoomFor<TenonDeviceDescription> room;
  TENON_RETURN_IF_ERROR(ToStatus(fill(room.get())));
  TenonDeviceDescription description = room.Take();
  description.name[sizeof description.name - 1] = '\0';
  description.target[sizeof description.target - 1] = '\0';
  description.fingerprint[sizeof description.fingerprint - 1] = '\0';
  if (!(description.flops_per_second > 0 && description.bytes_per_second > 0) ||
      description.parallel_units < 1 || description.vector_bytes < 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the description of \"", description.name,
        "\" needs positive rates and parallel_units, and a vector_bytes that is not negative"));
  }
  const auto end = std::ranges::find(description.matrix_shapes, 0, &TenonMatrixShape::factor_type);
  std::fill(end, std::end(description.matrix_shapes), TenonMatrixShape{});
  for (const TenonMatrixShape& shape : std::span(description.matrix_shapes, end)) {
    if (gpu::IsValid(shape, description.subgroup_size)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the description of \"", description.name, "\" has the matrix shape ",
                     shape.rows, " x ", shape.columns, " x ", shape.depth, " of type ",
                     shape.factor_type, ", which tenon_types.h does not allow"));
  }
  return description;
}

absl::Status NoSuchPlugin(const std::string& name, const std::vector<PluginFile>& files,
                          const Options& options) {
  std::vector<std::string> names;
  for (const PluginFile& file : files) names.push_back(file.name);
  return absl::NotFoundError(absl::StrCat(
      "no plugin named \"", name, "\" is in ", absl::StrJoin(PluginFolders(options), " or "),
      "; found: ", names.empty() ? "none" : absl::StrJoin(names, ", "),
      absl::EndsWith(name, ".so") ? ". For a file, write ./" + name : ""));
}

}  // namespace

absl::StatusOr<Backend::Host> Backend::MakeHost(const Options& options) {
  TENON_ASSIGN_OR_RETURN(
      const int64_t threads,
      options.Integer("threads", std::min<int>(AvailableProcessors(), kMaxThreads), 1,
                      kMaxThreads));
  const TenonHost services = {
      .struct_size = sizeof(TenonHost),
      .make_error = MakeError,
      .option = [](const TenonHost* host,
                   const char* name) { return static_cast<const Host*>(host)->options.Find(name); },
      .parallel_for =
          [](const TenonHost* host, int64_t task_count, void (*run)(void*, int64_t),
             void* context) {
            ParallelFor(host->thread_count, task_count, {.run_one = run, .context = context});
          },
      .thread_count = static_cast<int32_t>(threads)};
  return Host{services, options};
}

absl::StatusOr<std::shared_ptr<Backend>> Backend::Open(const Options& options) {
  TENON_ASSIGN_OR_RETURN(const Host host, MakeHost(options));
  const char* chosen = options.Find("plugin");
  const std::string wanted = chosen != nullptr ? chosen : "cpu";
  const std::vector<PluginFile> files = DiscoverPlugins(options);
  std::vector<std::string> reasons;
  absl::StatusCode code = absl::StatusCode::kUnknown;
  for (const PluginFile& file : files) {
    if ((IsPluginPath(wanted) ? file.path : file.name) != wanted) continue;
    std::shared_ptr<Backend> backend(new Backend(LoadPlugin(file), host));
    const absl::Status status = backend->Start();
    if (status.ok()) return backend;
    code = status.code();
    reasons.push_back(absl::StrCat("cannot use plugin ", file.path, ": ", status.message()));
  }
  if (reasons.empty()) return NoSuchPlugin(wanted, files, options);
  return absl::Status(code, absl::StrJoin(reasons, "; "));
}

absl::StatusOr<std::vector<Plugin>> Backend::Survey(const Options& options) {
  TENON_ASSIGN_OR_RETURN(const Host host, MakeHost(options));
  std::vector<Plugin> plugins;
  std::map<std::string, std::string> usable_paths;
  for (const PluginFile& file : DiscoverPlugins(options)) {
    if (const auto earlier = usable_paths.find(file.name); earlier != usable_paths.end()) {
      plugins.push_back(
          {.file = file, .problem = absl::AlreadyExistsError(earlier->second + " comes first")});
      continue;
    }
    Plugin& plugin = plugins.emplace_back(LoadPlugin(file));
    plugin.problem = Backend(plugin, host).Start();
    if (plugin.problem.ok()) usable_paths[file.name] = file.path;
  }
  return plugins;
}

template <typename Extension, typename... Functions>
std::optional<Extension> Backend::FindExtension(const char* name, Functions... required) const {
  if (table().extension == nullptr) return std::nullopt;
  const auto* found = static_cast<const Extension*>(table().extension(handle_, name));
  if (found == nullptr) return std::nullopt;
  const Extension extension = Widened(found);
  if (((extension.*required == nullptr) || ...)) return std::nullopt;
  return extension;
}

absl::Status Backend::Start() {
  TENON_RETURN_IF_ERROR(plugin_.problem);
  TENON_RETURN_IF_ERROR(Annotate("it failed to open", ToStatus(table().open(&host_, &handle_))));
  is_open_ = true;
  TENON_RETURN_IF_ERROR(FindDevices());
  host_memory_ = FindExtension<TenonHostMemoryExtension>(TENON_EXTENSION_HOST_MEMORY,
                                                         &TenonHostMemoryExtension::address,
                                                         &TenonHostMemoryExtension::wrap);
  claims_ = FindExtension<TenonClaimsExtension>(
      TENON_EXTENSION_CLAIMS, &TenonClaimsExtension::library, &TenonClaimsExtension::claim);
  peer_copy_ = FindExtension<TenonPeerCopyExtension>(TENON_EXTENSION_PEER_COPY,
                                                     &TenonPeerCopyExtension::copy);
  if (host_memory_) LimitMemoryByCgroup();
  return absl::OkStatus();
}

void Backend::LimitMemoryByCgroup() {
  memory_group_ = FindMemoryGroup(CgroupFolders(), os::PhysicalMemoryBytes());
  if (!memory_group_) return;
  const uint64_t limit = memory_group_->limit;
  for (TenonDeviceDescription& device : devices_) {
    if (device.memory_bytes == 0 || device.memory_bytes > limit) device.memory_bytes = limit;
  }
}

std::optional<TenonStandaloneExtension> Backend::FindStandalone() const {
  return FindExtension<TenonStandaloneExtension>(TENON_EXTENSION_STANDALONE,
                                                 &TenonStandaloneExtension::compile);
}

std::optional<TenonCollectivesExtension> Backend::FindCollectives() const {
  using Extension = TenonCollectivesExtension;
  return FindExtension<Extension>(TENON_EXTENSION_COLLECTIVES, &Extension::connect, &Extension::run,
                                  &Extension::disconnect);
}

absl::Status Backend::FindDevices() {
  const int count = table().device_count(handle_);
  for (int device = 0; device < count; ++device) {
    TENON_ASSIGN_OR_RETURN(devices_.emplace_back(), Describe([&](TenonDeviceDescription* out) {
                             return table().describe_device(handle_, device, out);
                           }));
  }
  if (count > 0) return absl::OkStatus();
  const char* why = table().why_no_devices != nullptr ? table().why_no_devices(handle_) : nullptr;
  const std::string reason = why != nullptr ? absl::StrCat(": ", why) : "";
  const char* target = options().Find("absent_target");
  if (target == nullptr) return absl::UnavailableError("it has no devices" + reason);
  absence_ =
      absl::UnavailableError(absl::StrCat("plugin ", plugin_.file.name, " has no devices", reason));
  TENON_ASSIGN_OR_RETURN(devices_.emplace_back(), DescribeTarget(target));
  return absl::OkStatus();
}

Backend::~Backend() {
  if (is_open_ && !owning_process_.is_inherited()) table().close(handle_);
}

absl::StatusOr<TenonDeviceDescription> Backend::DescribeTarget(const std::string& target) const {
  if (table().describe_target == nullptr) {
    return Unimplemented("plugin ", plugin_.file.name,
                         " compiles only for its own devices, not for target \"", target, "\"");
  }
  return Describe([&](TenonDeviceDescription* out) {
    return table().describe_target(handle_, target.c_str(), out);
  });
}

absl::StatusOr<TenonClaimTerms> Backend::Offer(const char* target, const TenonClaim& claim) const {
  if (!claims_ || (claims_->ops >> claim.op & 1) == 0) {
    return Unimplemented("it needs a library, and plugin ", plugin_.file.name, " has none");
  }
  RoomFor<TenonClaimTerms> terms;
  const absl::Status status = ToStatus(claims_->claim(handle_, target, &claim, terms.get()));
  if (status.ok()) return terms.Take();
  if (terms.get()->forbids_expansion != 0) return absl::OutOfRangeError(status.message());
  return absl::IsOutOfRange(status) ? Unimplemented(status.message()) : status;
}

absl::Status Backend::Wait(TenonFence* fence) const {
  if (fence == nullptr) return absl::OkStatus();
  if (table().wait == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("plugin ", plugin_.file.name, " made a fence but has no wait function"));
  }
  return ToStatus(table().wait(handle_, fence));
}

void Backend::Free(TenonMemory* memory) const {
  if (!owning_process_.is_inherited()) table().free(handle_, memory);
}

}  // namespace tenon
