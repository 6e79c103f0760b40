#include <algorithm>
#include <utility>

#include "core/ir/reducer.h"
#include "core/passes/passes.h"
#include "core/passes/simplify/op_set.h"
#include "core/passes/simplify/rules.h"

namespace tenon {
namespace {

// Rules build ops that rules see again; this bounds the stack that a long chain can take.
constexpr int kMaxRuleDepth = 64;

// A filter through which every op of the new graph passes.
class Simplifier {
 public:
  explicit Simplifier(bool fast_math) : fast_math_(fast_math) {
    builder_.set_filter([this](Op&& op) { return Visit(std::move(op)); });
  }

  absl::StatusOr<Region> Run(const Graph& graph) {
    ValueMap map(graph);
    map.AddParameters(graph, builder_);
    TENON_ASSIGN_OR_RETURN(Region simple,
                           builder_.Finish(builder_.Inline(graph, map.Of(graph.parameters))));
    const bool is_same =
        !has_rewritten_ && simple->ops.size() == graph.ops.size() && BeginsWithParameters(graph);
    return is_same ? graph.shared_from_this() : std::move(simple);
  }

 private:
  Values Visit(Op&& op) {
    if (op.opcode == Opcode::kParameter || !builder_.status().ok()) {
      return builder_.Append(std::move(op));
    }
    if (op.location != nullptr) builder_.set_location(op.location);
    // What rules build has regions that are simple already.
    if (depth_ == 0 && HasElaborateRegions(op)) SimplifyRegions(op);
    ++depth_;
    const std::optional<Tensors> replaced = ApplyRules(op);
    --depth_;
    has_rewritten_ |= replaced.has_value();
    return replaced ? ToValues(*replaced) : known_.FindOrAppend(std::move(op), builder_);
  }

  void SimplifyRegions(Op& op) {
    for (Region& region : op.regions) {
      absl::StatusOr<Region> simple = Simplify(*region, fast_math_);
      if (!simple.ok()) return builder_.Fail(simple.status());
      has_rewritten_ |= *simple != region;
      region = *std::move(simple);
    }
  }

  std::optional<Tensors> ApplyRules(const Op& op) {
    const Tensors operands = ToTensors(builder_, op.operands);
    if (auto replaced = SimplifyEmpty(op, operands, builder_)) return replaced;
    if (depth_ > kMaxRuleDepth) return std::nullopt;
    if (op.opcode == Opcode::kCase) return TakeKnownBranch(op);
    if (auto folded = FoldConstants(op)) return Tensors{Constant(builder_, *std::move(folded))};
    std::optional<Tensor> replaced;
    if (op.kind() == OpKind::kElementwise) {
      replaced = SimplifyElementwise(op, operands, fast_math_);
    } else if (op.kind() == OpKind::kMovement || op.opcode == Opcode::kScatter) {
      replaced = SimplifyMovement(op, operands);
    }
    if (replaced) return Tensors{*replaced};
    return std::nullopt;
  }

  std::optional<Tensors> TakeKnownBranch(const Op& op) {
    const Literal* selector = SplatOf(op.operands[0]);
    if (selector == nullptr && op.regions.size() > 1) return std::nullopt;
    const auto wanted = static_cast<uint64_t>(selector != nullptr ? selector->IntAt(0) : 0);
    const Graph& branch = *op.regions[std::min<uint64_t>(wanted, op.regions.size() - 1)];
    return ToTensors(builder_,
                     builder_.Inline(branch, {op.operands.begin() + 1, op.operands.end()}));
  }

  const bool fast_math_;
  Builder builder_;
  OpSet known_;
  int depth_ = 0;
  bool has_rewritten_ = false;
};

}  // namespace

absl::StatusOr<Region> Simplify(const Graph& graph, bool fast_math) {
  return Simplifier(fast_math).Run(graph);
}

}  // namespace tenon
