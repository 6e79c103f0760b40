#include <algorithm>
#include <cmath>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/totals/wide_totals.h"

namespace tenon {
namespace {

bool AllEqual(const Dims& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](int64_t value) { return value == wanted; });
}

// Whether the initial value, which is also the padding, may count once in place of many times. For
// a reducer of unknown kind, such as logaddexp, that is taken to hold of an infinity.
bool IsIdempotent(Value initial, const Graph& reducer) {
  const Literal* literal = ConstantOf(initial);
  if (literal == nullptr) return false;
  const std::optional<Opcode> simple = SimpleReducer(reducer);
  if (!simple && IsComplex(initial.type())) {
    return *literal == Literal::Splat(initial.shape(), -kInfinity);
  }
  if (!simple) return IsFloat(initial.type()) && std::isinf(literal->DoubleAt(0));
  return *literal == IdentityOf(*simple, initial.type()) ||
         (simple == Opcode::kAdd && *literal == Literal::Splat(initial.shape(), 0));
}

// For each window, the row-major position of the element that it selects, or -1 if all is padding.
Tensor SelectPositions(const Op& op, Tensor x, Tensor positions) {
  Builder& builder = *x.builder;
  const Shape value{x.type(), {}};
  const Shape position{positions.type(), {}};
  const Region reducer =
      MakeRegion(builder, {value, position, value, position}, [&](const Tensors& p) {
        Builder& inner = *p[0].builder;
        const Tensor prefers_old{inner.Inline(*op.regions[0], {p[0], p[2]})[0], &inner};
        const Tensor keep = Lt(p[3], 0) | (Ge(p[1], 0) & prefers_old);
        return Tensors{Select(keep, p[0], p[2]), Select(keep, p[1], p[3])};
      });
  return Emit(Opcode::kReduceWindow,
              {x, positions, Splat(builder, value, 0), Splat(builder, position, -1)}, op.attrs,
              {reducer})[1];
}

// Gives each element of the operand the value of the one window that may hold it.
Tensor SpreadOverWindows(const Op& op, Tensor per_window, double outside) {
  const Window window = Window::Of(op);
  Dims split;
  Dims axes;
  Dims merged;
  Dims low;
  Dims high;
  for (int axis = 0; axis < per_window.rank(); ++axis) {
    // The stride past a lone window may be of any size.
    const int64_t stride = (per_window.dims()[axis] == 1 ? window.sizes : window.strides)[axis];
    axes.push_back(std::ssize(split));
    split.insert(split.end(), {per_window.dims()[axis], stride});
    merged.push_back(per_window.dims()[axis] * stride);
    low.push_back(-window.low[axis]);
    high.push_back(op.shape().dims[axis] - merged.back() - low.back());
  }
  return Pad(Reshape(Broadcast(per_window, split, axes), merged),
             Splat(*per_window.builder, {per_window.type(), {}}, outside), low, high);
}

}  // namespace

Tensors PaddedWindowInputs(const Op& op, const Tensors& operands) {
  const Window window = Window::Of(op);
  Dims interior = window.base_dilations;
  for (int64_t& gap : interior) --gap;
  Tensors padded;
  for (int i = 0; i < op.result_count(); ++i) {
    padded.push_back(
        Pad(operands[i], operands[op.result_count() + i], window.low, window.high, interior));
  }
  return padded;
}

std::optional<Tensors> ExpandCumulativeWindow(const Op& op, const Tensors& operands) {
  const Tensor x = operands[0];
  const auto [sizes, strides, low, high, base_dilations, dilations] = Window::Of(op);
  if (op.opcode != Opcode::kReduceWindow || operands.size() != 2 || x.shape() != op.shape() ||
      Product(sizes) == 1 || !IsIdempotent(operands[1], *op.regions[0]) ||
      !IsElementwiseRegion(*op.regions[0]) || !AllEqual(strides, 1) ||
      !AllEqual(base_dilations, 1) || !AllEqual(dilations, 1)) {
    return std::nullopt;
  }
  const int64_t axis = std::ranges::max_element(sizes) - sizes.begin();
  const bool reverse = high[axis] > 0;
  if (Product(sizes) != x.dims()[axis] || sizes[axis] != x.dims()[axis] ||
      !AllEqual(reverse ? low : high, 0)) {
    return std::nullopt;
  }
  const Tensor running =
      EmitWideReduction(Opcode::kCumulative, {x},
                        {{Attr::kDimension, axis}, {Attr::kReverse, reverse}}, op.regions[0])[0];
  return ApplyToElements(*op.regions[0], {Broadcast(operands[1], x.dims()), running});
}

Tensor ExpandSelectAndScatter(const Op& op, const Tensors& operands) {
  Builder& builder = *operands[0].builder;
  const Dims& dims = op.shape().dims;
  const int64_t count = op.shape().elements();
  const ElementType index_type = count <= INT32_MAX ? ElementType::kI32 : ElementType::kI64;
  const Tensor positions = Reshape(Iota(builder, {index_type, {count}}, 0), dims);
  const Tensor selected = SelectPositions(op, operands[0], positions);
  const Tensor source = Convert(operands[1], op.shape().type);
  const Tensor initial = Broadcast(Convert(operands[2], op.shape().type), dims);

  const Window window = Window::Of(op);
  const bool windows_are_disjoint =
      std::ranges::equal(window.sizes, window.strides, std::less_equal());
  if (windows_are_disjoint && 2 * op.shape().rank() <= kMaxRank &&
      IsElementwiseRegion(*op.regions[1])) {
    const Tensor hit =
        ApplyToElements(*op.regions[1], {initial, SpreadOverWindows(op, source, 0)})[0];
    return Select(Eq(SpreadOverWindows(op, selected, -1), positions), hit, initial);
  }
  Attributes attrs;
  GatherAxes{.collapsed = {0}, .indexed = {0}, .index_vector = selected.rank()}.WriteTo(attrs);
  return Reshape(EmitWideScatter({Flat(initial), selected, source}, attrs, op.regions[1])[0], dims);
}

}  // namespace tenon
