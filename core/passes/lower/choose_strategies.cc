#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"
#include "core/passes/passes.h"
#include "core/target/choice.h"

namespace tenon {

absl::StatusOr<Region> ChooseStrategies(const Graph& graph, const Target& target) {
  const RewriteRule rule = [&](const Op& op, const Tensors& operands,
                               Builder& builder) -> std::optional<Tensors> {
    if (!IsHero(op)) return std::nullopt;
    const std::optional<Choice> choice = ChooseStrategy(op, target);
    if (!choice) {
      builder.Fail(Unimplemented(Describe(op), ": not supported"));
      return std::nullopt;
    }
    Op chosen = op;
    chosen.attrs.Set(Attr::kStrategy, InfoOf(choice->strategy).name);
    if (*choice->reason != '\0') chosen.attrs.Set(Attr::kStrategyReason, choice->reason);
    return ToTensors(builder, builder.Clone(chosen, ToValues(operands)));
  };
  return RewriteInsideOut(graph, rule, IsControlFlow);
}

}  // namespace tenon
