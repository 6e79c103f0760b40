#include <algorithm>

#include "core/ir/collectives.h"
#include "core/ir/rewrite.h"
#include "core/passes/partition/collective_passes.h"
#include "core/passes/partition/emit.h"

namespace tenon {
namespace {

// The specification's ways to form groups, in which the numbers that an op lists are of...
enum class Mode : uint8_t {
  kCrossReplica,              // replicas, with a group for each partition
  kCrossPartition,            // partitions, with a group for each replica
  kCrossReplicaAndPartition,  // replicas, with all their partitions
  kFlattened,                 // devices
};

bool HasPairs(const Op& op) {
  return op.opcode == Opcode::kCollectivePermute || IsDeviceTransfer(op);
}

Mode ModeOf(const Op& op) {
  if (op.attrs.Has(Attr::kDeviceGroups) || op.attrs.Bool(Attr::kUseGlobalDeviceIds)) {
    return Mode::kFlattened;
  }
  if (op.attrs.Int(Attr::kChannelId) <= 0) return Mode::kCrossReplica;
  const bool spans_both = op.opcode == Opcode::kAllGather || op.opcode == Opcode::kAllReduce ||
                          op.opcode == Opcode::kReduceScatter;
  return spans_both ? Mode::kCrossReplicaAndPartition : Mode::kCrossPartition;
}

// The numbers that an op may list.
struct ListableIds {
  int64_t count;
  const char* noun;
};

ListableIds RangeOf(Mode mode, DeviceCounts counts) {
  if (mode == Mode::kFlattened) return {counts.devices(), "device"};
  if (mode == Mode::kCrossPartition) return {counts.partitions, "partition"};
  return {counts.replicas, "replica"};
}

absl::StatusOr<Groups> ListedGroups(const Op& op) {
  const Attr key = op.attrs.Has(Attr::kDeviceGroups) ? Attr::kDeviceGroups
                   : HasPairs(op)                    ? Attr::kSourceTargetPairs
                                                     : Attr::kReplicaGroups;
  if (!op.attrs.Has(key)) return Groups{};
  const Shape& shape = op.attrs.Array(key).shape();
  if (shape.elements() > 0 &&
      (!IsInteger(shape.type) || shape.rank() != 2 || std::ranges::max(shape.dims) > kMaxDevices)) {
    return InvalidArgument("expected ", AttrName(key), " to be a matrix of at most ", kMaxDevices,
                           " devices, got ", ToString(shape));
  }
  Groups groups = FromTable(op.attrs.Array(key));
  std::erase(groups, Dims{});
  return groups;
}

absl::Status CheckDistinct(const Dims& numbers, ListableIds range, absl::string_view role) {
  std::vector<bool> seen(range.count);
  for (const int64_t number : numbers) {
    if (number < 0 || number >= range.count) {
      return InvalidArgument("it names ", range.noun, " ", number, ", but the ", range.noun,
                             " count is ", range.count);
    }
    if (seen[number]) return InvalidArgument(range.noun, " ", number, " is ", role, " twice");
    seen[number] = true;
  }
  return absl::OkStatus();
}

absl::Status CheckPairs(const Groups& pairs, ListableIds range) {
  Dims sources;
  Dims targets;
  for (const Dims& pair : pairs) {
    if (pair.size() != 2) return InvalidArgument("expected pairs, got ", ToString(pair));
    sources.push_back(pair[0]);
    targets.push_back(pair[1]);
  }
  TENON_RETURN_IF_ERROR(CheckDistinct(sources, range, "a source"));
  return CheckDistinct(targets, range, "a target");
}

absl::Status CheckGroups(const Op& op, const Groups& groups, ListableIds range) {
  Dims all;
  for (const Dims& group : groups) all.insert(all.end(), group.begin(), group.end());
  TENON_RETURN_IF_ERROR(CheckDistinct(all, range, "listed"));
  const bool has_root =
      op.opcode == Opcode::kCollectiveBroadcast || op.opcode == Opcode::kCollectiveReduce;
  if (has_root || std::ssize(all) == range.count) return absl::OkStatus();
  return InvalidArgument("its groups hold ", all.size(), " of the ", range.count, " ", range.noun,
                         "s, and must hold all");
}

Groups ToDevices(const Groups& listed, Mode mode, DeviceCounts counts) {
  if (mode == Mode::kFlattened) return listed;
  const bool of_partitions = mode == Mode::kCrossPartition;
  Groups groups;
  for (const Dims& group : listed) {
    for (int64_t other = 0; other < (of_partitions ? counts.replicas : counts.partitions);
         ++other) {
      if (other == 0 || mode != Mode::kCrossReplicaAndPartition) groups.emplace_back();
      for (const int64_t number : group) {
        groups.back().push_back(of_partitions ? other * counts.partitions + number
                                              : number * counts.partitions + other);
      }
    }
  }
  return groups;
}

absl::StatusOr<Groups> DeviceGroupsOf(const Op& op, DeviceCounts counts) {
  const Mode mode = ModeOf(op);
  const ListableIds range = RangeOf(mode, counts);
  TENON_ASSIGN_OR_RETURN(Groups listed, ListedGroups(op));
  if (listed.empty() && IsDeviceTransfer(op)) {
    return InvalidArgument("a transfer between devices needs source_target_pairs");
  }
  if (listed.empty() && !HasPairs(op)) listed = {Sequence(range.count)};
  TENON_RETURN_IF_ERROR(HasPairs(op) ? CheckPairs(listed, range) : CheckGroups(op, listed, range));
  return ToDevices(listed, mode, counts);
}

Tensors ResolveGroups(const Op& op, const Tensors& operands, DeviceCounts counts) {
  const absl::StatusOr<Groups> groups = DeviceGroupsOf(op, counts);
  if (!groups.ok()) {
    operands[0].builder->Fail(InvalidArgument(Describe(op), ": ", groups.status().message()));
    return {};
  }
  Attributes attrs = op.attrs;
  attrs.KeepOnly(
      {Attr::kDimension, Attr::kSplitDimension, Attr::kConcatDimension, Attr::kHasDynamicRoot});
  attrs.Set(Attr::kDeviceGroups, ToTable(*groups));
  attrs.Set(Attr::kDeviceCount, counts.devices());
  if (IsDeviceTransfer(op)) attrs.Set(Attr::kChannelId, op.attrs.Int(Attr::kChannelId));
  return Emit(op.opcode, operands, std::move(attrs), op.regions, op.shapes);
}

Tensor ResolveNumber(const Op& op, Builder& builder, DeviceCounts counts) {
  const bool is_replica = op.opcode == Opcode::kReplicaId;
  const int count = is_replica ? counts.replicas : counts.partitions;
  if (count == 1) return Splat(builder, op.shape(), 0);
  const Tensor device = DeviceId(builder);
  if (count == counts.devices()) return device;
  return is_replica ? device / counts.partitions : device % counts.partitions;
}

std::optional<Tensors> DropSharding(const Op& op, const Tensors& operands, Builder& builder) {
  if (op.opcode == Opcode::kSharding) return operands;
  if (op.opcode == Opcode::kShardingGroup) return Tensors{};
  if (op.opcode != Opcode::kManual) return std::nullopt;
  const Graph& body = *op.regions[0];
  if (ShapesOf(body.parameters) == ShapesOf(op.operands) && ShapesOf(body.results) == op.shapes) {
    return ToTensors(builder, builder.Inline(body, ToValues(operands)));
  }
  builder.Fail(InvalidArgument(Describe(op), ": it splits arrays, but the partition count is 1"));
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Region> ResolveCollectives(const Graph& graph, DeviceCounts counts) {
  const RewriteRule rule = [&](const Op& op, const Tensors& operands,
                               Builder& builder) -> std::optional<Tensors> {
    if (op.kind() == OpKind::kCollective || IsDeviceTransfer(op)) {
      return ResolveGroups(op, operands, counts);
    }
    if (op.opcode == Opcode::kReplicaId || op.opcode == Opcode::kPartitionId) {
      return Tensors{ResolveNumber(op, builder, counts)};
    }
    // A scalar cannot be split, and in a reducer its sharding would hide what that does.
    if (op.opcode == Opcode::kSharding && op.shape().rank() == 0) return operands;
    return counts.partitions == 1 ? DropSharding(op, operands, builder) : std::nullopt;
  };
  return RewriteInsideOut(graph, rule, SpansDevices);
}

}  // namespace tenon
