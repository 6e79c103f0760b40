#include "absl/container/flat_hash_map.h"
#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/passes/passes.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

// The same array, as a view of a copy that has its last axis first.
Tensor StoredTransposed(Tensor x) {
  const Tensor copy = Apply(Opcode::kOptimizationBarrier, {MoveAxis(x, x.rank() - 1, 0)});
  return MoveAxis(copy, 0, x.rank() - 1);
}

absl::StatusOr<Region> ChooseOwnStrategies(const Graph& graph, const Target& target) {
  absl::flat_hash_map<int, Tensor> transposed;  // By the id of the value in `graph`.
  const RewriteRule rule = [&](const Op& op, Tensors operands,
                               Builder& builder) -> std::optional<Tensors> {
    if (!IsHero(op)) return std::nullopt;
    const std::optional<Choice> choice = ChooseStrategy(op, target);
    if (!choice) {
      builder.Fail(Unimplemented(Describe(op), ": not supported"));
      return std::nullopt;
    }
    if (const auto i =
            choice->strategy == Strategy::kFewRows ? cpu::OperandToTranspose(op) : std::nullopt) {
      const auto [copy, is_new] = transposed.try_emplace(op.operands[*i].id());
      if (is_new) copy->second = StoredTransposed(operands[*i]);
      operands[*i] = copy->second;
    }
    Op chosen = op;
    chosen.attrs.Set(Attr::kStrategy, InfoOf(choice->strategy).name);
    if (*choice->reason != '\0') chosen.attrs.Set(Attr::kStrategyReason, choice->reason);
    return ToTensors(builder, builder.Clone(chosen, ToValues(operands)));
  };
  return Rewrite(graph, rule);
}

}  // namespace

absl::StatusOr<Region> ChooseStrategies(const Graph& graph, const Target& target) {
  return ApplyInsideOut(
      graph, [&](const Graph& each) { return ChooseOwnStrategies(each, target); }, IsControlFlow);
}

}  // namespace tenon
