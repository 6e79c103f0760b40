// After this pass:
// - A dot or convolution has a result of at least 32 bits, and operands of that type unless dot
//   instructions take them.
// - A convolution has no padding, base dilation or reversal, and its result is [batch, spatial...,
//   feature], unless a CPU's vectors run along its pixels.
// - A concatenation has few pieces.
// - Tiny reductions are elementwise, and others with a plain reducer start from its identity.
#include <algorithm>

#include "core/ir/loops.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/lower/arg_extremum.h"
#include "core/passes/lower/convolution.h"
#include "core/passes/lower/indexing.h"
#include "core/passes/lower/narrow_dots.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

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

Tensors UnrollReduce(const Op& op, const Tensors& operands) {
  Dims axes = op.attrs.Ints(Attr::kDimensions);
  std::ranges::sort(axes);
  const Dims& dims = op.shape().dims;
  const int count = op.result_count();
  Tensors totals;
  for (int i = 0; i < count; ++i) totals.push_back(Broadcast(operands[count + i], dims));
  const int64_t steps = ReductionSize(op);
  for (int64_t step = 0; step < steps; ++step) {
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

std::optional<Tensors> LegalizeReduce(const Op& op, const Tensors& operands, const Target& target) {
  if (ReductionSize(op) <= target.tuning.max_unrolled_reduction &&
      IsElementwiseRegion(*op.regions[0])) {
    return UnrollReduce(op, operands);
  }
  const std::optional<Opcode> simple = SimpleReducer(*op.regions[0]);
  if (!simple) return target.is_gpu() ? std::nullopt : FindExtremumFirst(op, operands);
  const Tensor total = Reduce(operands[0], *simple, op.attrs.Ints(Attr::kDimensions));
  return Tensors{Apply(*simple, {Broadcast(operands[1], op.shape().dims), total})};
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

Tensor LegalizeProduct(Op op, const Tensors& operands, const Target& target) {
  if (const std::optional<Tensor> totals = DotOfNarrowFactors(op, operands, target)) return *totals;
  // Once the operands are wide, the highest precision would keep them off the matrix units.
  if (target.is_gpu() && BitWidth(operands[0].type()) < 32) {
    op.attrs.Set(Attr::kPrecision, static_cast<int64_t>(Precision::kDefault));
  }
  const Tensor lhs = Convert(operands[0], AccumulatorType(op));
  const Tensor rhs = Convert(operands[1], AccumulatorType(op));
  return op.opcode == Opcode::kDot ? Emit(Opcode::kDot, {lhs, rhs}, op.attrs)[0]
                                   : LegalizeConvolution(op, lhs, rhs, target);
}

std::optional<Tensors> LegalizeOp(const Op& op, const Tensors& operands, const Target& target) {
  switch (op.opcode) {
    case Opcode::kScatter:
      return ScatterBeforeTranspose(op, operands);
    case Opcode::kDynamicUpdateSlice:
      return target.is_gpu() ? std::nullopt : UpdateOutOfPlace(op, operands);
    case Opcode::kConcatenate:
      if (auto choice = ChooseAmongComponents(op, operands)) return choice;
      return Tensors{ConcatenateInGroups(operands, op.attrs.Int(Attr::kDimension))};
    case Opcode::kReduce:
      return LegalizeReduce(op, operands, target);
    case Opcode::kConvolution:
    case Opcode::kDot:
      return Tensors{Convert(LegalizeProduct(op, operands, target), op.shape().type)};
    default:
      return std::nullopt;
  }
}

}  // namespace

absl::StatusOr<Region> Legalize(const Graph& graph, const Target& target) {
  const RewriteRule rule = [&](const Op& op, const Tensors& operands, Builder&) {
    return LegalizeOp(op, operands, target);
  };
  return RewriteInsideOut(graph, rule, HasElaborateRegions);
}

}  // namespace tenon
