#include <algorithm>
#include <utility>

#include "core/ir/graph_limits.h"
#include "core/ir/location.h"
#include "core/ir/rewrite.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

// A fusion is here only if the program is a dump. Kernels trust none but those that passes make,
// and no packed copy either.
bool IsCall(const Op& op) {
  return op.opcode == Opcode::kCall || op.opcode == Opcode::kFusion ||
         op.opcode == Opcode::kRowFusion;
}

// Computes every branch of a case, and picks among their results.
Values SelectAmongBranches(const Op& op, Builder& builder) {
  const Values arguments(op.operands.begin() + 1, op.operands.end());
  Tensors chosen = ToTensors(builder, builder.Inline(*op.regions.back(), arguments));
  for (size_t branch = 0; branch + 1 < op.regions.size(); ++branch) {
    const Tensor is_taken = Eq({op.operands[0], &builder}, static_cast<double>(branch));
    const Tensors results = ToTensors(builder, builder.Inline(*op.regions[branch], arguments));
    for (size_t i = 0; i < chosen.size(); ++i) {
      chosen[i] = Select(Broadcast(is_taken, chosen[i].dims()), results[i], chosen[i]);
    }
  }
  return ToValues(chosen);
}

// A tenon.filled in plain ops, for a program that was dumped after the pass that makes them.
Tensor SelectFill(const Op& op, Builder& builder) {
  const Tensors x = ToTensors(builder, op.operands);
  const Dims& dims = x[0].dims();
  const Tensor place = Iota(builder, {ElementType::kI32, dims}, op.attrs.Int(Attr::kDimension));
  return Select(Lt(place, Broadcast(x[1], dims)), x[0], Broadcast(x[2], dims));
}

// A function of scalars, such as a reducer, runs in the lanes of a vector if it does not branch.
// `call` is the location of the innermost call around the graph.
absl::StatusOr<Region> Flatten(const Graph& graph, bool is_of_scalars, Location call,
                               const std::function<bool(const Op&)>& is_claimed) {
  Builder builder;
  builder.set_filter([&](Op op) {
    op.location = InsideCall(call, op.location);
    if (op.opcode == Opcode::kCall && !is_of_scalars && is_claimed && is_claimed(op)) {
      op.opcode = Opcode::kCustomCall;
      op.regions.clear();
      op.attrs.KeepOnly({Attr::kCallTargetName, Attr::kBackendConfig, Attr::kCallAttributes});
      return builder.Add(std::move(op));
    }
    if (IsCall(op)) {
      Location outer = std::exchange(call, op.location);
      Values results = builder.Inline(*op.regions[0], op.operands);
      call = std::move(outer);
      return results;
    }
    if (op.opcode == Opcode::kPacked || op.opcode == Opcode::kPrefix) return Values{op.operands[0]};
    if (op.opcode == Opcode::kFilled) return Values{SelectFill(op, builder)};
    if (op.opcode == Opcode::kKeep) {
      return Values{builder.Inline(*op.regions[0], op.operands)[0],
                    Splat(builder, op.shapes[1], 1)};
    }
    if (is_of_scalars) {
      // A loop in a branch that is not taken might never end.
      if (op.opcode == Opcode::kCase && !HasOp(op, IsLoop)) return SelectAmongBranches(op, builder);
      if (op.opcode == Opcode::kOptimizationBarrier) return op.operands;
      if (HasEffects(op)) {
        builder.Fail(Unimplemented(Describe(op), ": a function of scalars cannot have effects"));
      }
    }
    // The names in a manual region start afresh, as those in a function do.
    const Location& around = op.opcode == Opcode::kManual ? op.location : call;
    for (Region& region : op.regions) {
      absl::StatusOr<Region> flat =
          Flatten(*region, op.kind() == OpKind::kCompute, around, is_claimed);
      if (flat.ok()) {
        region = *std::move(flat);
      } else {
        builder.Fail(flat.status());
      }
    }
    return builder.Append(std::move(op));
  });
  ValueMap map(graph);
  map.AddParameters(graph, builder);
  return builder.Finish(builder.Inline(graph, map.Of(graph.parameters)));
}

}  // namespace

absl::StatusOr<Region> InlineCalls(const Graph& graph) { return InlineCallsBut(graph, nullptr); }

absl::StatusOr<Region> InlineCallsBut(const Graph& graph,
                                      const std::function<bool(const Op&)>& is_claimed) {
  TENON_RETURN_IF_ERROR(GraphLimits().CheckSize(graph));
  return Flatten(graph, /*is_of_scalars=*/false, /*call=*/nullptr, is_claimed);
}

}  // namespace tenon
