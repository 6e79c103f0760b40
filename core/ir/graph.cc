#include "core/ir/graph.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/ir/location.h"

namespace tenon {

Values Op::results() const {
  Values values;
  values.reserve(shapes.size());
  for (int i = 0; i < result_count(); ++i) values.push_back(result(i));
  return values;
}

bool HasEffects(const Op& op) {
  if (op.kind() == OpKind::kEffect || op.kind() == OpKind::kCollective) return true;
  if (op.opcode == Opcode::kCustomCall) return op.attrs.Bool(Attr::kHasSideEffect);
  return std::ranges::any_of(op.regions,
                             [](const Region& region) { return region && region->has_effects; });
}

bool SpansDevices(const Op& op) {
  switch (op.opcode) {
    case Opcode::kDeviceId:
    case Opcode::kManual:
    case Opcode::kPartitionId:
    case Opcode::kReplicaId:
    case Opcode::kSharding:
    case Opcode::kShardingGroup:
      return true;
    case Opcode::kRecv:
    case Opcode::kSend:
      return !op.attrs.Bool(Attr::kIsHostTransfer) || op.attrs.Has(Attr::kOnPartition);
    case Opcode::kCustomCall:
      return op.attrs.Has(Attr::kOnPartition);
    default:
      return op.kind() == OpKind::kCollective ||
             std::ranges::any_of(
                 op.regions, [](const Region& region) { return region && region->spans_devices; });
  }
}

std::string Describe(const Op& op) {
  const char* name = InfoOf(op.opcode).name;
  const absl::string_view position = PositionOf(op.location);
  return position.empty() ? name : absl::StrCat(name, " at ", position);
}

std::vector<Shape> ShapesOf(const Values& values) {
  std::vector<Shape> shapes;
  shapes.reserve(values.size());
  for (const Value& value : values) shapes.push_back(value.shape());
  return shapes;
}

}  // namespace tenon
