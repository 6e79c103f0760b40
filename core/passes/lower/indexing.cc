#include "core/passes/lower/indexing.h"

#include <algorithm>
#include <set>

#include "core/ir/fusion.h"
#include "core/passes/loops/trip_count.h"

namespace tenon {
namespace {

constexpr int64_t kMaxComponents = 4;
constexpr int64_t kMinIndices = 256;

// Whether a fusion that computes `value` would read `array`.
bool IsComputedFrom(Value value, Value array) {
  constexpr size_t kMaxSearchedOps = 64;
  std::set<const Op*> searched;
  for (Values pending = {value}; !pending.empty() && searched.size() < kMaxSearchedOps;) {
    const Value next = pending.back();
    pending.pop_back();
    if (next == array) return true;
    if (IsInlinable(*next.op) && searched.insert(next.op).second)
      pending = Join(pending, next.op->operands);
  }
  return false;
}

}  // namespace

std::optional<Tensors> ChooseAmongComponents(const Op& concatenate, const Tensors& pieces) {
  const Shape& shape = concatenate.shape();
  const int64_t last = shape.rank() - 1;
  const auto is_component = [](Tensor piece) { return piece.dims().back() == 1; };
  if (!IsSigned(shape.type) || BitWidth(shape.type) < 32 || shape.dims.back() > kMaxComponents ||
      pieces[0].shape().elements() < kMinIndices ||
      concatenate.attrs.Int(Attr::kDimension) != last ||
      !std::ranges::all_of(pieces, is_component)) {
    return std::nullopt;
  }
  const Tensor component = Iota(*pieces[0].builder, {ElementType::kI32, shape.dims}, last);
  Tensor chosen;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Tensor spread = Broadcast(pieces[i], shape.dims, Sequence(shape.rank()));
    chosen = i == 0 ? spread : Select(Eq(component, static_cast<double>(i)), spread, chosen);
  }
  return Tensors{chosen};
}

std::optional<Tensors> ScatterBeforeTranspose(const Op& scatter, const Tensors& operands) {
  const Op& transpose = *operands[0].op;
  const Tensor updates = operands.back();
  if (scatter.result_count() > 1 || transpose.opcode != Opcode::kTranspose ||
      updates.op->opcode != Opcode::kTranspose ||
      2 * updates.shape().elements() < scatter.shape().elements()) {
    return std::nullopt;
  }
  const Dims& permutation = transpose.attrs.Ints(Attr::kPermutation);
  const int rank = scatter.shape().rank();
  GatherAxes axes = GatherAxes::Of(scatter);
  const Dims window_axes = Pick(permutation, axes.WindowAxes(rank));
  if (!axes.operand_batch.empty() || !Contains(window_axes, rank - 1) ||
      Contains(axes.WindowAxes(rank), rank - 1)) {
    return std::nullopt;
  }
  Dims order = OtherAxes(updates.rank(), axes.offsets);
  const Dims offsets = Sequence(std::ssize(window_axes), std::ssize(order));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto found = std::ranges::find(window_axes, axis);
    if (found != window_axes.end()) order.push_back(axes.offsets[found - window_axes.begin()]);
  }
  axes = {offsets, Pick(permutation, axes.collapsed), Pick(permutation, axes.indexed),
          axes.index_vector};
  std::ranges::sort(axes.collapsed);
  Attributes attrs = scatter.attrs;
  axes.WriteTo(attrs);
  const Tensor array = {transpose.operands[0], updates.builder};
  const Tensor result = Emit(Opcode::kScatter, {array, operands[1], Transpose(updates, order)},
                             attrs, scatter.regions)[0];
  return Tensors{Transpose(result, permutation)};
}

std::optional<Tensors> UpdateOutOfPlace(const Op& update, const Tensors& operands) {
  constexpr int64_t kLeastElements = 16384;
  const Tensor x = operands[0];
  const Tensor window = operands[1];
  if (window.shape().elements() < std::max(kLeastElements, x.shape().elements() / 4 * 3) ||
      !IsComputedFrom(update.operands[1], update.operands[0])) {
    return std::nullopt;
  }
  Dims low, high;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<int64_t> start = SmallInteger(operands[2 + axis]);
    if (!start) return std::nullopt;
    const int64_t slack = x.dims()[axis] - window.dims()[axis];
    low.push_back(std::clamp<int64_t>(*start, 0, slack));
    high.push_back(slack - low.back());
  }
  const auto padded = [&](Tensor inner) {
    return Pad(inner, Splat(*x.builder, {inner.type(), {}}, 0), low, high);
  };
  const Tensor inside = Splat(*x.builder, {ElementType::kBool, window.dims()}, 1);
  return Tensors{Select(padded(inside), padded(window), x)};
}

}  // namespace tenon
