// After this pass:
// - A dot or convolution has operands of its result's type, which has at least 32 bits.
// - A convolution has no padding, base dilation or reversal, and its result is [batch, spatial...,
//   feature].
// - Sums and products of narrow floats are in f32.
// - A concatenation has few pieces.
// - Tiny reductions are elementwise, and long ones with few results have two levels.
#include <algorithm>
#include <utility>

#include "core/cost/cost_model.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/convolution.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/parts.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

constexpr int64_t kMaxUnrolledReduction = 4;
// Each piece is a loop in one kernel, and code generation is superlinear in a kernel's size.
constexpr int64_t kMaxPieces = 64;

ElementType AccumulatorType(const Op& product) {
  const ElementType result = product.shape().type;
  if (result == ElementType::kBool) return ElementType::kI32;
  const ElementType lhs = product.operands[0].type();
  if (IsFloat(result) || IsFloat(lhs)) {
    return result == ElementType::kF64 || lhs == ElementType::kF64 ? ElementType::kF64
                                                                   : ElementType::kF32;
  }
  return IntegerType(std::max(32, BitWidth(result)), IsSigned(result));
}

// Into how many parts to cut a reduction, so that threads share it and its sums stay short. A row
// reduction is vectorised within each result, and so copes with far more than a column one.
int64_t ReductionParts(int64_t size, int64_t results, bool reduces_last_axis) {
  if (reduces_last_axis || results == 1) {
    return size >= (results < 8 ? 65536 : 262144) ? size / 16384 : 1;
  }
  return size >= (results <= 512 ? 2048 : 32768) ? size / 512 : 1;
}

Tensor ReduceInShortSums(Tensor x, Opcode opcode, const Dims& axes) {
  const int64_t size = Product(Pick(x.dims(), axes));
  const int64_t parts =
      ReductionParts(size, x.shape().elements() / size, Contains(axes, x.rank() - 1));
  return ReduceInParts({x, Constant(*x.builder, IdentityOf(opcode, x.type()))},
                       MakeReducer(*x.builder, opcode, x.type()), axes, parts)[0];
}

Tensors UnrollReduce(const Op& op, const Tensors& operands) {
  Dims axes = op.attrs.Ints(Attr::kDimensions);
  std::ranges::sort(axes);
  const Dims& dims = op.shape().dims;
  const int count = op.result_count();
  Tensors totals;
  for (int i = 0; i < count; ++i) totals.push_back(Broadcast(operands[count + i], dims));
  for (int64_t step = 0; step < ReductionSize(op); ++step) {
    for (int i = 0; i < count; ++i) {
      Tensor element = operands[i];
      int64_t rest = step;
      for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        const int64_t size = operands[i].dims()[*axis];
        element = SliceAxis(element, *axis, rest % size, rest % size + 1);
        rest /= size;
      }
      totals.push_back(Reshape(element, dims));
    }
    totals = ApplyToElements(*op.regions[0], totals);
  }
  return totals;
}

// The op of a simple reducer on narrow floats, done in f32.
Tensors Widen(const Op& op, Tensors operands, Opcode reducer) {
  for (Tensor& operand : operands) operand = Convert(operand, ElementType::kF32);
  const Region region = MakeReducer(*operands[0].builder, reducer, ElementType::kF32);
  return {Convert(Emit(op.opcode, operands, op.attrs, {region})[0], op.shape().type)};
}

std::optional<Tensors> LegalizeReduction(const Op& op, const Tensors& operands) {
  const std::optional<Opcode> simple = SimpleReducer(*op.regions[0]);
  const bool widens = simple && IsNarrowFloat(op.shape().type);
  if (op.opcode != Opcode::kReduce) {
    return widens ? std::optional(Widen(op, operands, *simple)) : std::nullopt;
  }
  const int64_t size = ReductionSize(op);
  if (size <= (widens ? 1 : kMaxUnrolledReduction) && IsElementwiseRegion(*op.regions[0])) {
    return UnrollReduce(op, operands);
  }
  if (!simple) return std::nullopt;
  const ElementType type = widens ? ElementType::kF32 : op.shape().type;
  const Tensor total =
      ReduceInShortSums(Convert(operands[0], type), *simple, op.attrs.Ints(Attr::kDimensions));
  const Tensor initial = Broadcast(Convert(operands[1], type), op.shape().dims);
  return Tensors{Convert(Apply(*simple, {initial, total}), op.shape().type)};
}

Tensor LegalizeDot(const Op& op, Tensor lhs, Tensor rhs) {
  const DotAxes axes = DotAxes::Of(op);
  const int64_t size = ReductionSize(op);
  if (op.shape().elements() == 1 && ReductionParts(size, 1, true) > 1) {
    const auto flatten = [&](Tensor x, const Dims& contracting) {
      return Reshape(Transpose(x, Join(OtherAxes(x.rank(), contracting), contracting)), {size});
    };
    const Tensor products = flatten(lhs, axes.lhs_contracting) * flatten(rhs, axes.rhs_contracting);
    return Reshape(ReduceInShortSums(products, Opcode::kAdd, {0}), op.shape().dims);
  }
  return Emit(Opcode::kDot, {lhs, rhs}, op.attrs)[0];
}

Tensor ConcatenateInGroups(const Tensors& pieces, int64_t axis) {
  const int64_t count = std::ssize(pieces);
  if (count <= kMaxPieces) return Concatenate(pieces, axis);
  Tensors groups;
  for (int64_t first = 0; first < count; first += kMaxPieces) {
    groups.push_back(Concatenate(
        {pieces.begin() + first, pieces.begin() + std::min(count, first + kMaxPieces)}, axis));
  }
  return ConcatenateInGroups(groups, axis);
}

std::optional<Tensors> LegalizeOp(const Op& op, const Tensors& operands, Builder&) {
  switch (op.opcode) {
    case Opcode::kConcatenate:
      return Tensors{ConcatenateInGroups(operands, op.attrs.Int(Attr::kDimension))};
    case Opcode::kCumulative:
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return LegalizeReduction(op, operands);
    case Opcode::kConvolution:
    case Opcode::kDot: {
      const Tensor lhs = Convert(operands[0], AccumulatorType(op));
      const Tensor rhs = Convert(operands[1], AccumulatorType(op));
      const Tensor product =
          op.opcode == Opcode::kDot ? LegalizeDot(op, lhs, rhs) : LegalizeConvolution(op, lhs, rhs);
      return Tensors{Convert(product, op.shape().type)};
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

absl::StatusOr<Region> Legalize(const Graph& graph) {
  return ApplyInsideOut(graph, [](const Graph& each) { return Rewrite(each, LegalizeOp); }, AnyOp);
}

}  // namespace tenon
