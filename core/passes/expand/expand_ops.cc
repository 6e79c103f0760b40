#include <algorithm>

#include "core/ir/fusion.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/expand/special_functions.h"
#include "core/passes/passes.h"
#include "core/passes/totals/wide_totals.h"

namespace tenon {
namespace {

// Whether a kernel can compute the region within its own loops.
bool RunsInLanes(const Graph& region) {
  return std::ranges::all_of(region.ops, [](const auto& op) {
    return op->opcode == Opcode::kParameter || IsInlinable(*op);
  });
}

std::optional<Tensors> Expand(const Op& op, const Tensors& x, Builder& builder,
                              const Target& target) {
  switch (op.opcode) {
    case Opcode::kBatchNormGrad:
    case Opcode::kBatchNormInference:
    case Opcode::kBatchNormTraining:
      return ExpandBatchNorm(op, x);
    case Opcode::kBitcast:
      return ExpandBitcast(op, x[0]);
    case Opcode::kCholesky:
      return ExpandCholesky(op, x[0], target.tuning);
    case Opcode::kMap:
      if (!IsElementwiseRegion(*op.regions[0])) return MapInLoop(op, x);
      return ApplyToElements(*op.regions[0], x);
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      if (!RunsInLanes(*op.regions[0])) return ReduceInLoops(op, x);
      if (auto running = ExpandCumulativeWindow(op, x)) return running;
      if (auto product = MultiplyInF64(op, x, target)) return product;
      [[fallthrough]];
    case Opcode::kCumulative:
      return EmitWideReduction(op.opcode, x, op.attrs, op.regions[0]);
    case Opcode::kRng:
      return Tensors{ExpandRng(op, x[0], x[1])};
    case Opcode::kRngBitGenerator:
      if (!ExpectPlainBits(op, op.shapes[1].type, builder)) return std::nullopt;
      return ExpandRngBitGenerator(op, x[0]);
    case Opcode::kScatter:
      return EmitWideScatter(x, op.attrs, op.regions[0]);
    case Opcode::kSelectAndScatter:
      return Tensors{ExpandSelectAndScatter(op, x)};
    case Opcode::kSort:
      return ExpandSort(op, x);
    case Opcode::kTopK:
      return ExpandTopK(op, x[0]);
    case Opcode::kTriangularSolve:
      return ExpandTriangularSolve(op, x[0], x[1], target.tuning);
    default:
      // The functions of complex numbers are left to split-complex.
      if (!op.Is(kExpanded) || IsComplex(op.shape().type)) return std::nullopt;
      if (const auto value = ExpandSpecialFunction(op.opcode, x, target)) return Tensors{*value};
      builder.Fail(Internal(Describe(op), ": it has no expansion"));
      return std::nullopt;
  }
}

bool AppliesToElements(const Op& op) {
  const bool is_scalar = op.result_count() == 1 && op.shape().rank() == 0;
  return is_scalar && (op.kind() == OpKind::kElementwise || op.kind() == OpKind::kSource ||
                       (op.opcode == Opcode::kBitcast && op.operands[0].rank() == 0));
}

}  // namespace

bool IsElementwiseRegion(const Graph& region) {
  return std::ranges::all_of(region.ops, [](const auto& op) { return AppliesToElements(*op); });
}

Tensors ApplyToElements(const Graph& region, const Tensors& arrays) {
  return ApplyToElements(region, arrays, region.results);
}

Tensors ApplyToElements(const Graph& region, const Tensors& arrays, const Values& outputs) {
  Builder& builder = *arrays[0].builder;
  const Dims& dims = arrays[0].dims();
  ValueMap map(region);
  map.Set(region.parameters, ToValues(arrays));
  for (const auto& op : region.ops) {
    if (!AppliesToElements(*op)) {
      builder.Fail(Unimplemented(Describe(*op), ": not supported in a function of scalars"));
      return Tensors(outputs.size(), arrays[0]);
    }
    if (op->opcode == Opcode::kConstant) {
      map[op->result()] = Broadcast(Constant(builder, *ConstantOf(op->result())), dims);
    } else if (op->opcode != Opcode::kParameter) {
      map[op->result()] = Emit(op->opcode, ToTensors(builder, map.Of(op->operands)), op->attrs, {},
                               {{op->shape().type, dims}})[0];
    }
  }
  return ToTensors(builder, map.Of(outputs));
}

absl::StatusOr<Region> ExpandOps(const Graph& graph, const Target& target) {
  const RewriteRule rule = [&](const Op& op, const Tensors& x, Builder& builder) {
    return Expand(op, x, builder, target);
  };
  return RewriteInsideOut(graph, rule, HasElaborateRegions);
}

}  // namespace tenon
