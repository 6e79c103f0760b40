#include "core/ir/rewrite.h"
#include "core/passes/passes.h"
#include "core/passes/split/splits.h"
#include "core/target/choice.h"

namespace tenon {

bool MayNeedSplitting(const Op& op, const Target& target) {
  return op.kind() == OpKind::kCompute &&
         (target.is_gpu() || op.opcode == Opcode::kCumulative || op.opcode == Opcode::kScatter ||
          ChooseParts(op, target) > 1);
}

absl::StatusOr<Region> SplitOps(const Graph& graph, const Target& target) {
  const RewriteRule rule = [&](const Op& op, const Tensors& x, Builder&) -> std::optional<Tensors> {
    if (!MayNeedSplitting(op, target)) return std::nullopt;
    switch (op.opcode) {
      case Opcode::kConvolution:
      case Opcode::kDot:
        return SplitProduct(op, x[0], x[1], target);
      case Opcode::kCumulative:
        return SplitCumulative(op, x, target);
      case Opcode::kReduce:
        return SplitReduce(op, x, target);
      case Opcode::kReduceWindow:
        return SplitWindows(op, x, target);
      case Opcode::kScatter:
        return target.is_gpu() ? SplitScatter(op, x, target) : ScatterIntoCopies(op, x);
      case Opcode::kSortOrder:
        return Tensors{SortByRuns(x, op.regions, op.attrs.Int(Attr::kK), target)};
      default:
        return std::nullopt;
    }
  };
  return RewriteInsideOut(graph, rule, IsControlFlow);
}

}  // namespace tenon
