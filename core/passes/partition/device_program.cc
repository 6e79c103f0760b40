#include "core/passes/partition/device_program.h"

#include <algorithm>

#include "core/ir/collectives.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/partition/partitioner.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

bool HasShardings(const Graph& graph) {
  return graph.spans_devices && std::ranges::any_of(graph.ops, [](const auto& op) {
           return op->Is(kShards) || op->attrs.Has(Attr::kOnPartition) ||
                  std::ranges::any_of(op->regions,
                                      [](const Region& region) { return HasShardings(*region); });
         });
}

bool HasShardings(const Program& program) {
  const auto has_one = [](const Port& port) { return port.sharding.has_value(); };
  return std::ranges::any_of(program.signature.parameters, has_one) ||
         std::ranges::any_of(program.signature.results, has_one) || HasShardings(*program.main);
}

}  // namespace

absl::StatusOr<Program> ToDeviceProgram(const Program& program, int replica_count,
                                        int partition_count, std::string* report,
                                        const partition::CallSplitter& splitter) {
  const DeviceCounts counts = {replica_count != 0 ? replica_count : program.replica_count,
                               partition_count != 0 ? partition_count : program.partition_count};
  if (counts.replicas < 1 || counts.partitions < 1 ||
      counts.replicas > kMaxDevices / counts.partitions) {
    return InvalidArgument("expected 1 to ", kMaxDevices, " devices, got ", counts.replicas,
                           " replicas of ", counts.partitions, " partitions");
  }
  Program result = program;
  result.replica_count = counts.replicas;
  result.partition_count = counts.partitions;
  if (program.main->spans_devices || counts.partitions > 1) {
    TENON_ASSIGN_OR_RETURN(result.main, InlineCalls(*result.main));
    const bool is_global = counts.partitions > 1 && HasShardings(result);
    TENON_ASSIGN_OR_RETURN(result.main, ResolveCollectives(*result.main, counts));
    std::string unread;
    if (is_global)
      TENON_RETURN_IF_ERROR(partition::Partition(result, splitter, report ? *report : unread));
  }
  for (std::vector<Port>* ports : {&result.signature.parameters, &result.signature.results}) {
    for (Port& port : *ports) {
      port.sharding.reset();
      if (counts.partitions == 1 || port.tiling) continue;
      port.tiling = {port.shape.dims, Dims(port.shape.rank(), 1), Sequence(counts.partitions)};
    }
  }
  return result;
}

}  // namespace tenon
