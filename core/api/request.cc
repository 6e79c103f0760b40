#include "core/api/request.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "core/api/layout.h"
#include "core/passes/calls/calls.h"
#include "core/passes/partition/device_program.h"
#include "core/plan/compile.h"
#include "core/runtime/execution/custom_calls.h"
#include "core/runtime/threads.h"
#include "core/target/target.h"
#include "os/float_mode.h"

namespace tenon {
namespace {

absl::StatusOr<Assignment> ChooseAssignment(const Program& program,
                                            const TenonCompileOptions& options,
                                            const Cluster& cluster, int device) {
  const Assignment* given = options.assignment != nullptr ? &options.assignment->value : nullptr;
  int replicas = given != nullptr ? given->replicas : program.replica_count;
  int partitions = given != nullptr ? given->partitions : program.partition_count;
  if (options.replica_count != 0) replicas = options.replica_count;
  if (options.partition_count != 0) partitions = options.partition_count;
  if (const int64_t count = int64_t{replicas} * partitions; count > cluster.device_count()) {
    return InvalidArgument(program.name.empty() ? "the program" : program.name, " needs ", count,
                           " devices, for ", replicas, " replicas of ", partitions,
                           " partitions, but plugin ", cluster.backend().plugin().file.name,
                           " has ", cluster.device_count());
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

// Finds the devices of the assignment that are in this process.
void PlaceCopies(const TenonClient& client, Request& request) {
  const Cluster& cluster = client.launcher->cluster();
  std::vector<std::shared_ptr<Device>>& devices = request.devices;
  for (const int32_t id : request.assignment.devices) {
    request.copy_at.push_back(cluster.IsLocal(id) ? static_cast<int>(devices.size()) : -1);
    if (cluster.IsLocal(id)) devices.push_back(client.devices[cluster.LocalIndex(id)]);
  }
  if (devices.empty()) devices.push_back(client.devices[0]);
}

absl::StatusOr<TenonDeviceDescription> ChooseTarget(const Device& device, const char* name) {
  const absl::string_view target = absl::NullSafeStringView(name);
  if (target.empty() || target == device.description().target) return device.description();
  return device.backend().DescribeTarget(name);
}

PassOptions PassOptionsOf(const TenonCompileOptions& options) {
  return {.fast_math = options.fast_math != 0,
          .allow_tf32 = options.allow_tf32 != 0,
          .verify_each_pass = options.verify_passes != 0,
          .disabled_passes = absl::StrSplit(absl::NullSafeStringView(options.disabled_passes),
                                            absl::ByAnyChar(", "), absl::SkipEmpty()),
          .explain = options.explain != 0};
}

bool UsesTf32(const Backend& backend, const TenonDeviceDescription& target) {
  const TenonClaimsExtension* claims = backend.claims();
  return std::ranges::count(target.matrix_shapes, TENON_TYPE_TF32, &TenonMatrixShape::factor_type) >
             0 ||
         (claims != nullptr && claims->uses_tf32 != nullptr &&
          claims->uses_tf32(backend.handle(), target.target) != 0);
}

CallProviders ProvidersFor(const Request& request) {
  const Backend& backend = request.devices[0]->backend();
  const std::string target = request.target.target;
  CallProviders providers = {
      .offer = [&backend,
                target](const TenonClaim& claim) { return backend.Offer(target.c_str(), claim); },
      .find_function =
          [&backend](const std::string& name) {
            return FindCustomFunction(backend, name).status();
          },
      .uses_tf32 = UsesTf32(backend, request.target)};
  const TenonClaimsExtension* claims = backend.claims();
  if (claims == nullptr) return providers;
  if (claims->is_worth_offering != nullptr) {
    providers.is_worth_offering = [&backend, claims, target](const TenonClaim& claim) {
      return IsAmong(claim, claims->ops) &&
             claims->is_worth_offering(backend.handle(), target.c_str(), &claim) != 0;
    };
  }
  for (const char* const* name = claims->names; name != nullptr && *name != nullptr; ++name)
    providers.names.emplace_back(*name);
  providers.offer_call = [offer = providers.offer](const ExternalCall& call) {
    const PreparedCall prepared(call, 0);
    TenonClaim claim = kClaimOfCall;
    claim.call = &prepared.view();
    return offer(claim);
  };
  providers.epilogues = static_cast<int32_t>(claims->epilogues);
  // To name a library a plugin must open it, which most programs can be spared.
  providers.ops = claims->ops & OpsToOffer(*request.program().main, providers);
  for (int32_t op = 0; providers.ops >> op != 0; ++op) {
    if ((providers.ops >> op & 1) == 0) continue;
    absl::StrAppend(&providers.libraries,
                    absl::NullSafeStringView(claims->library(backend.handle(), op)), "\n");
  }
  return providers;
}

LoopStop LoopStopFor(const Request& request) {
  if (request.stands_alone) return LoopStop::kNever;
  const bool can_poll = request.target.can_poll != 0 && request.devices[0]->has_host_memory();
  return can_poll ? LoopStop::kByPolling : LoopStop::kBetweenDispatches;
}

Target TargetOf(const Request& request) {
  const TenonDeviceDescription& description = request.target;
  return {.flops_per_second = description.flops_per_second,
          .bytes_per_second = description.bytes_per_second,
          .parallel_units = description.parallel_units,
          .vector_bytes = description.vector_bytes,
          .vector_registers = description.vector_registers,
          .has_fast_fma = description.has_fast_fma != 0,
          .cache_bytes = description.cache_bytes,
          .converts_f16 = (description.element_types >> TENON_TYPE_F16 & 1) != 0,
          .has_f64 = (description.element_types >> TENON_TYPE_F64 & 1) != 0,
          .subgroup_size = description.subgroup_size,
          .max_group_size = description.max_group_size,
          .shared_bytes = description.shared_bytes,
          .max_loop_trips = description.max_loop_trips,
          .loop_stop = LoopStopFor(request),
          .dot_kinds = description.dot_kinds,
          .converts_bf16 = description.converts_bf16 != 0,
          .copies_ahead = description.copies_ahead != 0,
          .matrix_shapes = std::to_array(description.matrix_shapes),
          .keeps_copies = !request.stands_alone && request.devices[0]->CanKeepCopies()};
}

}  // namespace

absl::StatusOr<Request> MakeRequest(const TenonClient* client, int32_t device,
                                    const TenonComputation& computation,
                                    const TenonCompileOptions& options) {
  TENON_RETURN_IF_ERROR(FindDevice(client, device).status());
  const Program& source = computation.program;
  Request request = {
      .source = &source, .options = PassOptionsOf(options), .phases = computation.phases};
  request.phases.Start();
  request.options.tuning =
      std::string(absl::NullSafeStringView(client->backend->options().Find("tuning")));
  TENON_ASSIGN_OR_RETURN(request.assignment,
                         ChooseAssignment(source, options, client->launcher->cluster(), device));
  if (options.layout != nullptr) {
    TENON_ASSIGN_OR_RETURN(request.rewritten, WithLayout(source, *options.layout));
  }
  TENON_ASSIGN_OR_RETURN(
      std::optional<Program> per_device,
      ForDevices(request.program(), request.assignment,
                 SplitterOf(*client->backend, request.split_answers), &request.whole_ops));
  if (per_device) request.rewritten = std::move(per_device);
  request.phases.End("partition");
  PlaceCopies(*client, request);
  TENON_ASSIGN_OR_RETURN(request.target, ChooseTarget(*request.devices[0], options.target));
  request.options.calls = ProvidersFor(request);
  return request;
}

absl::StatusOr<std::optional<Program>> ForDevices(const Program& program,
                                                  const Assignment& assignment,
                                                  const partition::CallSplitter& splitter,
                                                  std::string* whole_ops) {
  if (assignment.size() == 1 && program.replica_count == 1 && program.partition_count == 1) {
    return std::nullopt;
  }
  return ToDeviceProgram(program, assignment.replicas, assignment.partitions, whole_ops, splitter);
}

absl::StatusOr<Plan> PlanFor(const Request& request) {
  const DefaultFloatMode float_mode;  // For constant folding.
  TENON_ASSIGN_OR_RETURN(Plan plan,
                         CompileToPlan(request.program(), TargetOf(request), request.options,
                                       RunnerOnPool(request.devices[0]->backend().thread_count())));
  if (request.options.dump) {
    std::string kernels;
    for (const Function& function : plan.functions)
      absl::StrAppend(&kernels, Print(function), "\n");
    request.options.dump("kernels.txt", kernels);
    request.options.dump("plan.txt", Print(plan));
    if (!request.whole_ops.empty()) request.options.dump("unpartitioned.txt", request.whole_ops);
  }
  return plan;
}

}  // namespace tenon
