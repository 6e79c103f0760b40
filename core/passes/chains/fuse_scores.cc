// Matrix units compute a score in less time than memory takes to deliver one. So each sink gets a
// copy of all the ops that lead from the dots to it. A softmax keeps the form in which it was
// written: its maximum, its sum and the product with its weights are three such fusions.
#include "core/passes/chains/fuse_scores.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/calls/dots.h"
#include "core/passes/chains/families.h"
#include "core/passes/lower/narrow_factors.h"
#include "core/target/matrix_blocks.h"

namespace tenon {
namespace {

using Role = PlaceInFamily::Role;

constexpr size_t kMaxSinksOfFamily = 12;
constexpr size_t kMaxFusedOps = 400;
// A product with more columns would need several blocks, each of which computes the scores.
constexpr int64_t kMaxOtherSide = 256;
// A sink's steps are not shared among groups, so it needs lines enough to keep them busy.
constexpr int64_t kMaxStepsPerLine = 32;

struct FusedSink {
  Region region;
  Values inputs;
};

class SinkExtractor {
 public:
  SinkExtractor(const Graph& graph, const std::vector<PlaceInFamily>& places, const Target& target,
                bool allow_tf32)
      : graph_(graph), places_(places), target_(target), allow_tf32_(allow_tf32) {}

  // Nothing if matrix units cannot take it.
  std::optional<FusedSink> Extract(const Op& sink) {
    const std::set<int> members = MembersOf(sink);
    if (members.size() > kMaxFusedOps) return std::nullopt;
    for (const int id : members) {
      const Op& op = *graph_.ops[id];
      builder_.set_location(op.location);
      const std::optional<Tensor> copy = Copy(op);
      if (!copy) return std::nullopt;
      copies_[op.first_value_id] = *copy;
    }
    const Value total = copies_[sink.first_value_id];
    absl::StatusOr<Region> region = builder_.Finish({total});
    if (!region.ok() || !IsWorthwhile(**region)) return std::nullopt;
    return FusedSink{*std::move(region), std::move(inputs_)};
  }

 private:
  bool IsInside(Value value) const {
    const Op& op = *value.op;
    return places_[op.id].role == Role::kScores || OnlyWidens(op) ||
           (op.Is(kView) && op.operands.size() == 1) || IsGenerated(value);
  }

  std::set<int> MembersOf(const Op& sink) const {
    std::set<int> members;
    for (std::vector<const Op*> pending = {&sink}; !pending.empty();) {
      const Op& op = *pending.back();
      pending.pop_back();
      if (!members.insert(op.id).second || members.size() > kMaxFusedOps) continue;
      for (const Value operand : op.operands) {
        if (IsInside(operand)) pending.push_back(operand.op);
      }
    }
    return members;
  }

  Tensor CopyOf(Value value) {
    if (!copies_.contains(value.id())) {
      inputs_.push_back(value);
      copies_[value.id()] = builder_.Parameter(value.shape());
    }
    return {copies_[value.id()], &builder_};
  }

  std::optional<Tensor> Copy(const Op& op) {
    Tensors operands;
    for (const Value operand : op.operands) operands.push_back(CopyOf(operand));
    if (op.opcode == Opcode::kDot) return CopyDot(op, operands);
    if (op.opcode != Opcode::kReduce)
      return Tensor{builder_.Clone(op, ToValues(operands))[0], &builder_};
    const std::optional<Opcode> reducer = SimpleReducer(*op.regions[0]);
    if (!reducer || op.result_count() > 1) return std::nullopt;
    const Tensor identity = Constant(builder_, IdentityOf(*reducer, op.shape().type));
    return Emit(Opcode::kReduce, {operands[0], identity},
                With(op.attrs, Strategy::kReductionOfScores), op.regions)[0];
  }

  std::optional<Tensor> CopyDot(const Op& op, Tensors operands) {
    if (!IsFloat(op.shape().type)) return std::nullopt;
    if (TakesTf32(op, operands, allow_tf32_)) {
      for (Tensor& operand : operands) operand = RoundToTf32(operand);
    }
    Op dot = op;
    dot.attrs = With(op.attrs, Strategy::kMatrixUnits);
    const std::optional<Tensor> totals = ProductOfNarrowFactors(dot, operands, target_);
    return totals ? std::optional(Convert(*totals, op.shape().type)) : std::nullopt;
  }

  static Attributes With(Attributes attrs, Strategy strategy) {
    attrs.Set(Attr::kStrategy, InfoOf(strategy).name);
    attrs.Set(Attr::kStrategyReason, "its scores need not be stored");
    return attrs;
  }

  bool IsWorthwhile(const Graph& region) const {
    const std::optional<gpu::ScoreForm> form = gpu::ScoreFormOf(region, target_);
    if (!form) return false;
    const Op& hero = *HeroOf(region);
    const Dims& dims = hero.operands[form->operand].dims();
    const int64_t steps = Product(Pick(dims, form->steps));
    const int64_t lines = Product(dims) / steps;
    return hero.shape().elements() / lines <= kMaxOtherSide && steps <= kMaxStepsPerLine * lines &&
           std::ssize(region.parameters) < target_.max_kernel_arrays() &&
           gpu::ChooseMatrixBlock(hero, form, /*is_copied_ahead=*/false, target_);
  }

  const Graph& graph_;
  const std::vector<PlaceInFamily>& places_;
  const Target& target_;
  const bool allow_tf32_;
  Builder builder_;
  std::map<int, Value> copies_;  // By the id of a value.
  Values inputs_;
};

// By the id of a sink. A family is fused whole or not at all, since one sink that needs the scores
// stored spoils it.
std::map<int, FusedSink> ChooseSinks(const Graph& graph, const Target& target, bool allow_tf32) {
  const std::vector<PlaceInFamily> places = FindFamilies(graph, target);
  std::map<int, std::vector<const Op*>> families;
  for (const auto& op : graph.ops) {
    if (places[op->id].role == Role::kSink) families[places[op->id].family].push_back(op.get());
  }
  std::map<int, FusedSink> chosen;
  for (const auto& [family, sinks] : families) {
    if (sinks.size() > kMaxSinksOfFamily) continue;
    std::map<int, FusedSink> own;
    for (const Op* sink : sinks) {
      auto fused = SinkExtractor(graph, places, target, allow_tf32).Extract(*sink);
      if (fused) own[sink->id] = *std::move(fused);
    }
    if (own.size() == sinks.size()) chosen.merge(own);
  }
  return chosen;
}

absl::StatusOr<Region> FuseOwnScores(const Graph& graph, const Target& target, bool allow_tf32) {
  const std::map<int, FusedSink> sinks = ChooseSinks(graph, target, allow_tf32);
  ValueMap map(graph);
  const RewriteRule rule = [&](const Op& op, const Tensors& operands,
                               Builder& builder) -> std::optional<Tensors> {
    const auto found = sinks.find(op.id);
    if (found == sinks.end()) return std::nullopt;
    const Tensor total = Emit(Opcode::kFusion, ToTensors(builder, map.Of(found->second.inputs)), {},
                              {found->second.region})[0];
    const std::optional<Opcode> reducer =
        op.opcode == Opcode::kReduce ? SimpleReducer(*op.regions[0]) : std::nullopt;
    return Tensors{reducer ? Apply(*reducer, {Broadcast(operands[1], total.dims()), total})
                           : total};
  };
  return Rewrite(graph, rule, map);
}

}  // namespace

absl::StatusOr<Region> FuseScores(const Graph& graph, const Target& target, bool allow_tf32) {
  return ApplyInsideOut(
      graph, [&](const Graph& each) { return FuseOwnScores(each, target, allow_tf32); },
      IsControlFlow);
}

}  // namespace tenon
