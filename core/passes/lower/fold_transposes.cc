#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/passes/exchanged_dot.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

// Reads past a transpose, if that leaves the operand's free axes in the same order.
void AbsorbTranspose(Tensor& operand, Dims& batch, Dims& contracting) {
  if (operand.op->opcode != Opcode::kTranspose) return;
  const Dims& permutation = operand.op->attrs.Ints(Attr::kPermutation);
  const Dims free = OtherAxes(operand.rank(), Join(batch, contracting));
  if (!std::ranges::is_sorted(Pick(permutation, free))) return;
  batch = Pick(permutation, batch);
  contracting = Pick(permutation, contracting);
  operand = {operand.op->operands[0], operand.builder};
}

// Orders the contracting axes as they lie in one operand.
void FollowMemory(DotAxes& axes, bool of_lhs) {
  const Dims leading = of_lhs ? axes.lhs_contracting : axes.rhs_contracting;
  Dims order = Sequence(std::ssize(leading));
  std::ranges::sort(order, {}, [&](int64_t i) { return leading[i]; });
  axes.lhs_contracting = Pick(axes.lhs_contracting, order);
  axes.rhs_contracting = Pick(axes.rhs_contracting, order);
}

Tensors AbsorbOperandTransposes(const Op& dot, Tensor lhs, Tensor rhs) {
  DotAxes axes = DotAxes::Of(dot);
  AbsorbTranspose(lhs, axes.lhs_batch, axes.lhs_contracting);
  AbsorbTranspose(rhs, axes.rhs_batch, axes.rhs_contracting);
  FollowMemory(axes, lhs.shape().elements() >= rhs.shape().elements());
  Attributes attrs = dot.attrs;
  axes.WriteTo(attrs);
  return Emit(Opcode::kDot, {lhs, rhs}, std::move(attrs), {}, dot.shapes);
}

// Exchanging a dot's operands transposes its result. Do so if it leaves the last axis in place,
// since a transpose that keeps it is only a copy of rows.
std::optional<Tensors> AbsorbResultTranspose(const Op& transpose, Tensor product) {
  const Op& dot = *product.op;
  const DotAxes axes = DotAxes::Of(dot);
  const int64_t batch = std::ssize(axes.lhs_batch);
  const int64_t rows = std::ssize(axes.LhsFree(dot.operands[0].rank()));
  const int64_t columns = product.rank() - batch - rows;
  const Dims& permutation = transpose.attrs.Ints(Attr::kPermutation);
  if (rows == 0 || columns == 0 || permutation.back() != batch + rows - 1) return std::nullopt;

  const Tensor exchanged = ExchangedDot(dot, ToTensors(*product.builder, dot.operands));
  return Tensors{Transpose(exchanged, Pick(InversePermutation(ExchangedAxes(dot)), permutation))};
}

absl::StatusOr<Region> FoldOwnTransposes(const Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  return Rewrite(graph, [&](const Op& op, const Tensors& x, Builder&) -> std::optional<Tensors> {
    if (op.opcode == Opcode::kDot) return AbsorbOperandTransposes(op, x[0], x[1]);
    if (op.opcode == Opcode::kTranspose && op.operands[0].op->opcode == Opcode::kDot &&
        uses[op.operands[0].id()] == 1) {
      return AbsorbResultTranspose(op, x[0]);
    }
    return std::nullopt;
  });
}

}  // namespace

absl::StatusOr<Region> FoldTransposes(const Graph& graph) {
  return ApplyInsideOut(graph, FoldOwnTransposes, IsControlFlow);
}

}  // namespace tenon
