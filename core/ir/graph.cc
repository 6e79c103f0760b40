#include "core/ir/graph.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/ir/location.h"

namespace tenon {

Values Op::results() const {
  Values values;
  for (int i = 0; i < result_count(); ++i) values.push_back(result(i));
  return values;
}

OpArena::Pointer OpArena::Make(Op&& op) { return Pointer(new (NextRoom()) Op(std::move(op))); }
OpArena::Pointer OpArena::Make(const Op& op) { return Pointer(new (NextRoom()) Op(op)); }

// Most graphs are tiny. The blocks of a large one stay so small that malloc reuses their pages.
void* OpArena::NextRoom() {
  constexpr size_t kFirstBlock = 4;
  constexpr size_t kLargestBlock = 256;
  if (used_ == block_size_) {
    const size_t size = std::clamp(2 * block_size_, kFirstBlock, kLargestBlock);
    blocks_.push_back(std::make_unique_for_overwrite<Room[]>(size));
    block_size_ = size;
    used_ = 0;
  }
  return &blocks_.back()[used_++];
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

bool BeginsWithParameters(const Graph& graph) {
  return graph.parameters.empty() ||
         graph.parameters.back().op->id + 1 == std::ssize(graph.parameters);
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

Shapes ShapesOf(const Values& values) {
  Shapes shapes;
  shapes.reserve(values.size());
  for (const Value& value : values) shapes.push_back(value.shape());
  return shapes;
}

}  // namespace tenon
