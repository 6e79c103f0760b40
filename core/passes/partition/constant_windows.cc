#include "core/passes/partition/constant_windows.h"

#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"

namespace tenon::partition {
namespace {

// Appends the elements of a scalar or a short list of integers, if they are constants.
bool AppendConstants(Value list, Dims& numbers) {
  const Op& op = *list.op;
  const int64_t count = list.shape().elements();
  if (count > kMaxRank || list.rank() > 1) return false;
  if (const Literal* literal = ConstantOf(list)) {
    for (int64_t i = 0; i < count; ++i) {
      numbers.push_back(static_cast<int64_t>(std::clamp(literal->DoubleAt(i), -1.0, 1e18)));
    }
    return true;
  }
  // Only towards lower ranks, or from a list to its pieces, which bounds the depth.
  const auto append = [&](Value part) {
    return part.rank() + part.shape().elements() < list.rank() + count &&
           AppendConstants(part, numbers);
  };
  const bool keeps_elements =
      op.opcode == Opcode::kConcatenate ||
      (count == 1 && (op.opcode == Opcode::kBroadcast || op.opcode == Opcode::kReshape));
  return keeps_elements && std::ranges::all_of(op.operands, append);
}

Value WindowOf(const Op& op) {
  if (op.opcode == Opcode::kScatter) return op.operands[2];
  return op.opcode == Opcode::kDynamicUpdateSlice ? op.operands[1] : op.result();
}

// For a gather or a scatter.
std::optional<Dims> StartsOfOnlyWindow(const Op& op) {
  const GatherAxes axes = GatherAxes::Of(op);
  const int rank = op.operands[0].rank();
  Dims components;
  if (op.result_count() != 1 || std::ssize(axes.offsets) != rank || WindowOf(op).rank() != rank ||
      op.operands[0].type() != op.shape().type ||
      (!op.regions.empty() && !IsElementwiseRegion(*op.regions[0])) ||
      !AppendConstants(op.operands[1], components)) {
    return std::nullopt;
  }
  Dims starts(rank);
  for (size_t i = 0; i < components.size(); ++i) starts[axes.indexed[i]] = components[i];
  return starts;
}

std::optional<Dims> ConstantStarts(const Op& op) {
  if (op.opcode == Opcode::kGather || op.opcode == Opcode::kScatter) return StartsOfOnlyWindow(op);
  if (op.opcode != Opcode::kDynamicSlice && op.opcode != Opcode::kDynamicUpdateSlice) {
    return std::nullopt;
  }
  Dims starts;
  for (size_t i = op.operands.size() - op.shape().rank(); i < op.operands.size(); ++i) {
    if (!AppendConstants(op.operands[i], starts)) return std::nullopt;
  }
  return starts;
}

bool HasLargeConstantWindow(const Op& op) {
  const std::optional<Dims> starts = ConstantStarts(op);
  if (!starts) return false;
  const Shape& array = op.operands[0].shape();
  const Shape& window = WindowOf(op).shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = array.dims[axis];
    const int64_t start = (*starts)[axis];
    if (start < 0 || start + window.dims[axis] > size || size > INT32_MAX) return false;
  }
  return 2 * window.elements() > array.elements();
}

Tensor PadUpdate(const Op& op, Tensor array, Tensor update, const Dims& starts) {
  Builder& builder = *array.builder;
  Tensor is_inside = Splat(builder, {ElementType::kBool, array.dims()}, 1);
  Dims high;
  for (int axis = 0; axis < array.rank(); ++axis) {
    const int64_t end = starts[axis] + update.dims()[axis];
    high.push_back(array.dims()[axis] - end);
    if (update.dims()[axis] == array.dims()[axis]) continue;
    const Tensor places = Iota(builder, {ElementType::kI32, array.dims()}, axis);
    is_inside = is_inside & Ge(places, static_cast<double>(starts[axis])) &
                Lt(places, static_cast<double>(end));
  }
  Tensor updated = Pad(update, Splat(builder, {update.type(), {}}, 0), starts, high);
  if (!op.regions.empty()) updated = ApplyToElements(*op.regions[0], {array, updated})[0];
  return Select(is_inside, updated, array);
}

std::optional<Tensors> RewriteWindow(const Op& op, const Tensors& operands, Builder&) {
  if (!HasLargeConstantWindow(op)) return std::nullopt;
  const Dims starts = *ConstantStarts(op);
  if (WindowOf(op) != op.result()) {
    const Tensor update = operands[op.opcode == Opcode::kScatter ? 2 : 1];
    return Tensors{PadUpdate(op, operands[0], update, starts)};
  }
  Dims limits = op.shape().dims;
  for (size_t axis = 0; axis < limits.size(); ++axis) limits[axis] += starts[axis];
  return Tensors{Slice(operands[0], starts, limits)};
}

}  // namespace

absl::StatusOr<Region> RewriteConstantWindows(const Region& graph) {
  if (!HasOp(*graph, HasLargeConstantWindow)) return graph;
  return RewriteInsideOut(*graph, RewriteWindow, IsControlFlow);
}

}  // namespace tenon::partition
