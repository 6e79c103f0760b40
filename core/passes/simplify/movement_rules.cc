// Normal forms: whatever only adds or moves axes of size 1 is a reshape, and a broadcast's operand
// has no such axes and keeps its axes in order.
#include <algorithm>

#include "core/ir/reducer.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/simplify/rules.h"

namespace tenon {
namespace {

Dims NonUnitAxes(const Dims& dims) {
  Dims axes = Sequence(std::ssize(dims));
  EraseIf(axes, [&](int64_t axis) { return dims[axis] == 1; });
  return axes;
}

bool Is(Value value, Opcode opcode) { return value.op->opcode == opcode; }

// The permutation that sorts `values`.
Dims SortingOrder(const Dims& values) {
  Dims order = Sequence(std::ssize(values));
  std::ranges::sort(order, {}, [&](int64_t i) { return values[i]; });
  return order;
}

std::optional<Tensor> SimplifyReshape(const Op& op, Tensor x) {
  const Dims& dims = op.shape().dims;
  if (x.dims() == dims) return x;
  if (Is(x, Opcode::kReshape)) return Reshape(OperandOf(x), dims);
  if (Is(x, Opcode::kBroadcast) && OperandOf(x).rank() == 0) return Broadcast(OperandOf(x), dims);
  return std::nullopt;
}

std::optional<Tensor> SimplifyBroadcast(const Op& op, Tensor x) {
  const Dims& dims = op.shape().dims;
  const Dims& axes = op.attrs.Ints(Attr::kBroadcastDimensions);
  if (const Dims kept = NonUnitAxes(x.dims()); kept.size() != axes.size()) {
    return Broadcast(Reshape(x, Pick(x.dims(), kept)), dims, Pick(axes, kept));
  }
  if (!std::ranges::is_sorted(axes)) {
    const Dims order = SortingOrder(axes);
    return Broadcast(Transpose(x, order), dims, Pick(axes, order));
  }
  if (x.shape().elements() == op.shape().elements()) return Reshape(x, dims);
  if (Is(x, Opcode::kBroadcast)) {
    return Broadcast(OperandOf(x), dims, Pick(axes, x.op->attrs.Ints(Attr::kBroadcastDimensions)));
  }
  return std::nullopt;
}

std::optional<Tensor> SimplifyTranspose(const Op& op, Tensor x) {
  const Dims& permutation = op.attrs.Ints(Attr::kPermutation);
  const Dims& dims = op.shape().dims;
  if (std::ranges::is_sorted(Pick(permutation, NonUnitAxes(dims)))) return Reshape(x, dims);
  if (Is(x, Opcode::kTranspose)) {
    return Transpose(OperandOf(x), Pick(x.op->attrs.Ints(Attr::kPermutation), permutation));
  }
  if (Is(x, Opcode::kBroadcast)) {
    const Dims& axes = x.op->attrs.Ints(Attr::kBroadcastDimensions);
    return Broadcast(OperandOf(x), dims, Pick(InversePermutation(permutation), axes));
  }
  return std::nullopt;
}

std::optional<Tensor> SliceOfOnePiece(Tensor joined, Dims starts, Dims limits,
                                      const Dims& strides) {
  const int64_t axis = joined.op->attrs.Int(Attr::kDimension);
  for (const Value piece : joined.op->operands) {
    const int64_t size = piece.dims()[axis];
    if (starts[axis] < size) {
      if (limits[axis] > size) break;
      return Slice({piece, joined.builder}, starts, limits, strides);
    }
    starts[axis] -= size;
    limits[axis] -= size;
  }
  return std::nullopt;
}

std::optional<Tensor> SimplifySlice(const Op& op, Tensor x) {
  const Dims& dims = op.shape().dims;
  if (x.dims() == dims) return x;
  Dims starts = op.attrs.Ints(Attr::kStartIndices);
  Dims limits = op.attrs.Ints(Attr::kLimitIndices);
  Dims strides = op.attrs.Ints(Attr::kStrides);
  if (Is(x, Opcode::kConcatenate)) return SliceOfOnePiece(x, starts, limits, strides);
  if (!Is(x, Opcode::kSlice)) return std::nullopt;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t inner_stride = x.op->attrs.Ints(Attr::kStrides)[axis];
    starts[axis] = x.op->attrs.Ints(Attr::kStartIndices)[axis] + starts[axis] * inner_stride;
    strides[axis] = dims[axis] == 1 ? 1 : strides[axis] * inner_stride;
    limits[axis] = starts[axis] + (dims[axis] - 1) * strides[axis] + 1;
  }
  return Slice(OperandOf(x), starts, limits, strides);
}

// Element `index` of a constant of any integer type, with values past the i64 range saturated.
int64_t StartAt(const Literal& starts, int64_t index) {
  const int64_t start = starts.IntAt(index);
  return start < 0 && IsUnsigned(starts.shape().type) ? INT64_MAX : start;
}

std::optional<Tensor> SimplifyDynamicSlice(const Op& op, const Tensors& operands) {
  const Tensor x = operands[0];
  const Dims& sizes = op.shape().dims;
  Dims starts(x.rank());
  Dims limits(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (const int64_t slack = x.dims()[axis] - sizes[axis]; slack > 0) {
      const Literal* start = SplatOf(operands[1 + axis]);
      if (start == nullptr) return std::nullopt;
      starts[axis] = std::clamp<int64_t>(StartAt(*start, 0), 0, slack);
    }
    limits[axis] = starts[axis] + sizes[axis];
  }
  return Slice(x, starts, limits);
}

// The window with its updates combined in. One that is all of the array or is put into a splat
// needs no array of its own. Others are best combined in place, by the scatter.
std::optional<Tensor> CombineWindow(const Graph& combiner, Tensor x, Tensor updates,
                                    const Dims& starts) {
  const Literal* splat = SplatOf(x);
  // A longer combiner of narrow floats must round only once.
  if (!IsElementwiseRegion(combiner) || (IsNarrowFloat(x.type()) && !SimpleReducer(combiner)))
    return std::nullopt;
  if (updates.dims() == x.dims()) return ApplyToElements(combiner, {x, updates})[0];
  if (splat == nullptr || 2 * updates.shape().elements() < x.shape().elements())
    return std::nullopt;
  Dims high = x.dims();
  for (int axis = 0; axis < x.rank(); ++axis) high[axis] -= starts[axis] + updates.dims()[axis];
  const Tensor filler = Constant(*x.builder, splat->WithShape({x.type(), {}}));
  return Pad(ApplyToElements(combiner, {Broadcast(filler, updates.dims()), updates})[0], filler,
             starts, high);
}

// `x.at[1:3].set(y)` arrives as a scatter of one window to a constant place.
std::optional<Tensor> SimplifyScatter(const Op& op, const Tensors& operands) {
  const Graph& combiner = *op.regions[0];
  const Tensor x = operands[0];
  const GatherAxes axes = GatherAxes::Of(op);
  if (operands.size() != 3 || x.type() != op.shape().type || !axes.operand_batch.empty()) {
    return std::nullopt;
  }
  const Literal* indices = ConstantOf(operands[1]);
  const Dims& indexed = axes.indexed;
  const Dims window = Pick(operands[2].dims(), axes.offsets);
  if ((indices == nullptr && !indexed.empty()) || Product(window) != operands[2].shape().elements())
    return std::nullopt;

  Dims sizes(x.rank(), 1);
  const Dims window_axes = axes.WindowAxes(x.rank());
  for (size_t i = 0; i < window.size(); ++i) sizes[window_axes[i]] = window[i];
  Dims corner(x.rank(), 0);
  for (size_t i = 0; i < indexed.size(); ++i) {
    const int64_t start = corner[indexed[i]] = StartAt(*indices, static_cast<int64_t>(i));
    if (start < 0 || start > x.dims()[indexed[i]] - sizes[indexed[i]]) return x;
  }
  const Tensor updates = Reshape(operands[2], sizes);
  if (combiner.results[0] != combiner.parameters[1])
    return CombineWindow(combiner, x, updates, corner);
  Tensors starts;
  for (const int64_t start : corner)
    starts.push_back(Constant(*x.builder, Literal::SplatBits({ElementType::kI64, {}}, start)));
  return DynamicUpdateSlice(x, updates, starts);
}

bool PutsBackWhatWasThere(const Op& update) {
  const Op& read = *update.operands[1].op;
  return read.opcode == Opcode::kDynamicSlice && read.operands[0] == update.operands[0] &&
         std::equal(read.operands.begin() + 1, read.operands.end(), update.operands.begin() + 2);
}

bool PadsNothing(const Op& op) {
  const Dims zeros(op.shape().rank(), 0);
  return op.shape() == op.operands[0].shape() && op.attrs.Ints(Attr::kEdgePaddingLow) == zeros &&
         op.attrs.Ints(Attr::kEdgePaddingHigh) == zeros;
}

}  // namespace

std::optional<Tensor> SimplifyMovement(const Op& op, const Tensors& operands) {
  const Tensor x = operands[0];
  switch (op.opcode) {
    case Opcode::kReshape:
      return SimplifyReshape(op, x);
    case Opcode::kBroadcast:
      return SimplifyBroadcast(op, x);
    case Opcode::kTranspose:
      return SimplifyTranspose(op, x);
    case Opcode::kSlice:
      return SimplifySlice(op, x);
    case Opcode::kDynamicSlice:
      return SimplifyDynamicSlice(op, operands);
    case Opcode::kScatter:
      return SimplifyScatter(op, operands);
    case Opcode::kDynamicUpdateSlice:
      if (operands[1].dims() == x.dims()) return operands[1];
      if (PutsBackWhatWasThere(op)) return x;
      break;
    case Opcode::kConcatenate:
      if (operands.size() == 1) return x;
      break;
    case Opcode::kPad:
      if (PadsNothing(op)) return x;
      break;
    case Opcode::kReverse:
      if (Product(Pick(x.dims(), op.attrs.Ints(Attr::kDimensions))) == 1) return x;
      break;
    case Opcode::kBitcast:
      if (x.shape() == op.shape()) return x;
      break;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace tenon
