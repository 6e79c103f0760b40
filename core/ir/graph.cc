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
  if (op.kind() == OpKind::kCollective || op.Is(kDeviceNumber) || op.Is(kShards)) return true;
  const bool is_transfer = op.opcode == Opcode::kRecv || op.opcode == Opcode::kSend;
  if (is_transfer && !op.attrs.Bool(Attr::kIsHostTransfer)) return true;
  if (is_transfer || op.opcode == Opcode::kCustomCall) return op.attrs.Has(Attr::kOnPartition);
  return std::ranges::any_of(op.regions,
                             [](const Region& region) { return region && region->spans_devices; });
}

double ElementWork(const Op& op) {
  const OpInfo& info = InfoOf(op.opcode);
  return !op.shapes.empty() && IsInteger(op.shape().type) ? info.integer_work : info.work;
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
