// Earlier passes have widened the operands of products, and then padded and cut them. This undoes
// the widening behind those views.
#include "core/passes/lower/narrow_factors.h"

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/target/gpu.h"
#include "core/target/matrix_blocks.h"

namespace tenon {
namespace {

// Bounds the search, which takes each piece of a concatenation.
constexpr int kMaxVisitedOps = 256;

// How many of the op's first operands supply all its elements, other than zeros.
size_t SourceCount(const Op& op) {
  if (op.opcode == Opcode::kConcatenate) return op.operands.size();
  return op.Is(kView) || PadsWithZeros(op) || OnlyWidens(op) ? 1 : 0;
}

// The narrowest type that the ops behind `x` show to hold its values. Invalid past the bound.
ElementType NarrowestType(Value x, int& visits) {
  if (++visits > kMaxVisitedOps) return ElementType::kInvalid;
  const Op& op = *x.op;
  if (SourceCount(op) == 0) return x.type();
  ElementType type = NarrowestType(op.operands[0], visits);
  for (size_t i = 1; i < SourceCount(op); ++i) {
    if (NarrowestType(op.operands[i], visits) != type) type = x.type();
  }
  return visits > kMaxVisitedOps ? ElementType::kInvalid : type;
}

Tensor Narrowed(Tensor x, ElementType type) {
  const Op& op = *x.op;
  if (x.type() == type || SourceCount(op) == 0) return Convert(x, type);
  Tensors operands = ToTensors(*x.builder, op.operands);
  for (size_t i = 0; i < SourceCount(op); ++i) operands[i] = Narrowed(operands[i], type);
  if (op.opcode == Opcode::kConvert) return operands[0];
  if (op.opcode == Opcode::kPad) operands[1] = Splat(*x.builder, {type, {}}, 0);
  return Emit(op.opcode, operands, op.attrs, {}, {x.shape().WithType(type)})[0];
}

}  // namespace

bool OnlyWidens(const Op& op) {
  return op.opcode == Opcode::kConvert && gpu::Holds(op.shape().type, op.operands[0].type());
}

std::optional<Tensor> ProductOfNarrowFactors(const Op& product, const Tensors& operands,
                                             const Target& target) {
  const ElementType result = product.shape().type;
  if (gpu::NeedsIeeeSums(product)) return std::nullopt;
  int visits = 0;
  const ElementType lhs = NarrowestType(operands[0], visits);
  const ElementType rhs = NarrowestType(operands[1], visits);
  if (rhs == ElementType::kInvalid || BitWidth(result) > 32) return std::nullopt;
  const std::optional<gpu::MatrixUnit> unit = gpu::UnitFor(lhs, rhs, IsFloat(result), target);
  if (!unit) return std::nullopt;
  return Emit(product.opcode,
              {Narrowed(operands[0], unit->type), Narrowed(operands[1], unit->type)}, product.attrs,
              {}, {product.shape().WithType(unit->total_type())})[0];
}

absl::StatusOr<Region> NarrowFactors(const Graph& graph, const Target& target) {
  const RewriteRule rule = [&](const Op& op, const Tensors& operands,
                               Builder&) -> std::optional<Tensors> {
    if (!IsProduct(op) || !gpu::SuitsMatrixUnits(op, target)) return std::nullopt;
    const std::optional<Tensor> totals = ProductOfNarrowFactors(op, operands, target);
    if (!totals || !gpu::ChooseMatrixBlock(*totals->op, {}, /*is_copied_ahead=*/false, target)) {
      return std::nullopt;
    }
    return Tensors{Convert(*totals, op.shape().type)};
  };
  return RewriteInsideOut(graph, rule, IsControlFlow);
}

}  // namespace tenon
