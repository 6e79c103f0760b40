#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/passes/loops/hoisting.h"
#include "core/passes/loops/stacks.h"
#include "core/passes/loops/trip_count.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

int PositionOf(Value parameter) { return static_cast<int>(parameter.op->attrs.Int(Attr::kIndex)); }
bool IsParameter(Value value) { return value.op->opcode == Opcode::kParameter; }

// The shape of a while loop's regions, seen from the graph that holds it.
struct WhileParts {
  const Graph& condition;
  const Graph& body;
  Tensors initial;

  bool IsInvariant(int state) const { return body.results[state] == body.parameters[state]; }
};

// Copies the ops of `source` whose operands `map` has or gains. Values that it has already stay.
void CopyMissing(const Graph& source, ValueMap& map, Builder& builder, bool with_effects = true) {
  for (const auto& op : source.ops) {
    if (op->opcode == Opcode::kParameter || (!with_effects && HasEffects(*op))) continue;
    const Values operands = map.Of(op->operands);
    if (!std::ranges::all_of(operands, [](Value v) { return static_cast<bool>(v); })) continue;
    const Values copies = builder.Clone(*op, operands);
    for (const Value result : op->results()) {
      if (!map[result]) map[result] = copies[result.index];
    }
  }
}

// Rebuilds one loop with only the state that matters, followed by the hoisted values.
class LoopRebuilder {
 public:
  LoopRebuilder(const Op& op, const Tensors& initial, Values hoisted, Builder& outer)
      : op_(op),
        loop_{*op.regions[0], *op.regions[1], initial},
        outer_(outer),
        hoisted_(std::move(hoisted)) {}

  Tensors Run(const std::vector<int>& uses) {
    Op current = op_;
    current.operands = ToValues(loop_.initial);
    trips_ = TripCountOf(current);
    if (trips_ == 0) return loop_.initial;
    if (trips_ == 1) return ToTensors(outer_, outer_.Inline(loop_.body, ToValues(loop_.initial)));
    FindLiveState(uses);

    Tensors operands;
    for (const int state : kept_) operands.push_back(loop_.initial[state]);
    for (const Value value : ComputeHoisted()) operands.push_back({value, &outer_});
    if (operands.empty()) return ToTensors(outer_, outer_.Clone(op_, ToValues(loop_.initial)));
    const Shapes shapes = ShapesOf(ToValues(operands));
    Attributes attrs = op_.attrs;
    if (trips_) attrs.Set(Attr::kTripCount, *trips_);
    const Dims unread = UnreadStates(StacksOf(current, trips_.value_or(0)));
    if (!unread.empty() || attrs.Has(Attr::kUnreadStates)) attrs.Set(Attr::kUnreadStates, unread);
    const Region condition = MakeRegion(outer_, shapes, [&](auto& x) { return Condition(x); });
    const Region body = MakeRegion(outer_, shapes, [&](auto& x) { return Body(x); });
    const Tensors results = Emit(Opcode::kWhile, operands, attrs, {condition, body});
    // Dead state has no users, so its initial value serves as well as any.
    Tensors replacements = loop_.initial;
    for (size_t i = 0; i < kept_.size(); ++i) {
      if (!loop_.IsInvariant(kept_[i])) replacements[kept_[i]] = results[i];
    }
    return replacements;
  }

 private:
  // By their new positions: the stacks, and those that the loop's maker has named.
  Dims UnreadStates(const std::vector<int>& stacks) const {
    const Dims& named = op_.attrs.Ints(Attr::kUnreadStates);
    Dims positions = Sequence(std::ssize(kept_));
    EraseIf(positions, [&](int64_t i) {
      return !std::ranges::binary_search(stacks, kept_[i]) && !Contains(named, kept_[i]);
    });
    return positions;
  }

  bool IsConstantState(int state) const {
    return loop_.IsInvariant(state) && SplatOf(loop_.initial[state]) != nullptr;
  }

  void FindLiveState(const std::vector<int>& uses) {
    const Graph& body = loop_.body;
    const std::vector<int> condition_uses = CountUses(loop_.condition);
    Values pending;
    for (int state = 0; state < op_.result_count(); ++state) {
      if (condition_uses[loop_.condition.parameters[state].id()] > 0 ||
          (uses[op_.result(state).id()] > 0 && !loop_.IsInvariant(state))) {
        pending.push_back(body.parameters[state]);
      }
    }
    for (const auto& op : body.ops) {
      if (HasEffects(*op)) pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
    std::vector<bool> seen(body.value_count);
    for (const Value value : hoisted_) seen[value.id()] = true;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (seen[value.id()]) continue;
      seen[value.id()] = true;
      if (IsParameter(value)) pending.push_back(body.results[PositionOf(value)]);
      pending.insert(pending.end(), value.op->operands.begin(), value.op->operands.end());
    }
    for (int state = 0; state < op_.result_count(); ++state) {
      if (seen[body.parameters[state].id()] && !IsConstantState(state)) kept_.push_back(state);
    }
  }

  Values ComputeHoisted() {
    ValueMap map(loop_.body);
    for (int state = 0; state < op_.result_count(); ++state) {
      if (loop_.IsInvariant(state)) map[loop_.body.parameters[state]] = loop_.initial[state];
    }
    CopyMissing(loop_.body, map, outer_, /*with_effects=*/false);
    return map.Of(hoisted_);
  }

  ValueMap MapState(const Graph& region, const Tensors& state) const {
    ValueMap map(region);
    for (int i = 0; i < op_.result_count(); ++i) {
      if (!IsConstantState(i)) continue;
      map[region.parameters[i]] = Constant(*state[0].builder, *ConstantOf(loop_.initial[i]));
    }
    for (size_t i = 0; i < kept_.size(); ++i) map[region.parameters[kept_[i]]] = state[i];
    return map;
  }

  Tensors Condition(const Tensors& state) {
    Builder& builder = *state[0].builder;
    ValueMap map = MapState(loop_.condition, state);
    CopyMissing(loop_.condition, map, builder);
    return ToTensors(builder, map.Of(loop_.condition.results));
  }

  Tensors Body(const Tensors& state) {
    Builder& builder = *state[0].builder;
    ValueMap map = MapState(loop_.body, state);
    for (size_t i = 0; i < hoisted_.size(); ++i) map[hoisted_[i]] = state[kept_.size() + i];
    CopyMissing(loop_.body, map, builder);
    Tensors next = state;
    for (size_t i = 0; i < kept_.size(); ++i) {
      next[i] = {map[loop_.body.results[kept_[i]]], &builder};
    }
    return next;
  }

  const Op& op_;
  const WhileParts loop_;
  Builder& outer_;
  const Values hoisted_;
  std::optional<int64_t> trips_;
  std::vector<int> kept_;
};

absl::StatusOr<Region> OptimizeOwnLoops(const Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  return Rewrite(
      graph,
      [&](const Op& op, const Tensors& operands, Builder& builder) -> std::optional<Tensors> {
        if (op.opcode != Opcode::kWhile) return std::nullopt;
        return LoopRebuilder(op, operands, ChooseHoisted(*op.regions[1]), builder).Run(uses);
      });
}

}  // namespace

Tensors HoistFromLoop(const Op& loop, const Tensors& initial, Values hoisted,
                      const std::vector<int>& uses) {
  return LoopRebuilder(loop, initial, std::move(hoisted), *initial[0].builder).Run(uses);
}

absl::StatusOr<Region> OptimizeLoops(const Graph& graph) {
  return ApplyInsideOut(graph, OptimizeOwnLoops, IsControlFlow);
}

}  // namespace tenon
