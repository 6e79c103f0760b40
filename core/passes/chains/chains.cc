#include "core/passes/chains/chains.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/passes/exchanged_dot.h"

namespace tenon {
namespace {

// Each chain of a family computes the scores again.
constexpr size_t kMaxChainsOfFamily = 3;

using Place = PlaceInFamily;
using Role = Place::Role;

class ChainFinder {
 public:
  ChainFinder(const Graph& graph, const Target& target)
      : graph_(graph), uses_(CountUses(graph)), places_(FindFamilies(graph, target)) {}

  absl::StatusOr<std::vector<Family>> Run() {
    const std::vector<SmallVector<int>> predecessors = PredecessorsOf(graph_);
    std::map<int, std::map<int, std::vector<const Op*>>> sinks;  // By family and level.
    for (const auto& op : graph_.ops) {
      FindLevel(*op, predecessors[op->id]);
      const Place& place = places_[op->id];
      if (place.role == Role::kSink) sinks[place.family][place.level].push_back(op.get());
    }
    std::vector<Family> families;
    for (const auto& [family, levels] : sinks) {
      if (levels.size() > kMaxChainsOfFamily) continue;
      families.emplace_back();
      for (const auto& [level, own] : levels) {
        TENON_ASSIGN_OR_RETURN(families.back().emplace_back(), Extract(own, levels.size() > 1));
      }
    }
    return families;
  }

 private:
  bool IsScores(Value value) const { return places_[value.op->id].role == Role::kScores; }

  bool IsStatistic(int id) const {
    return places_[id].role == Role::kStatistic ||
           (places_[id].role == Role::kSink && graph_.ops[id]->opcode == Opcode::kReduce);
  }

  // An op may share the level of one family's statistics, if it can be a part of that chain.
  void FindLevel(const Op& op, const std::vector<int>& predecessors) {
    Place& place = places_[op.id];
    for (const int id : predecessors) {
      const bool ends_chain = places_[id].role == Role::kSink && !IsStatistic(id);
      place.level = std::max(place.level, places_[id].level + (ends_chain ? 1 : 0));
    }
    std::set<int> families;
    for (const int id : predecessors) {
      if (IsStatistic(id) && places_[id].level == place.level) families.insert(places_[id].family);
    }
    if (families.empty()) return;
    if (families.size() == 1 && place.role == Role::kOther && IsInlinable(op)) {
      place = {Role::kStatistic, *families.begin(), place.level};
    } else if (place.role == Role::kOther || families != std::set{place.family}) {
      ++place.level;
    }
  }

  bool IsInside(Value operand, const Op& user, const Place& chain) const {
    const Place& place = places_[operand.op->id];
    const bool is_own = place.role != Role::kOther && place.family == chain.family;
    return (is_own && (place.role == Role::kScores || place.level == chain.level)) ||
           (user.opcode != Opcode::kDot && IsGenerated(operand));
  }

  std::set<int> MembersOf(const std::vector<const Op*>& sinks) const {
    std::set<int> members;
    for (std::vector<const Op*> pending = sinks; !pending.empty();) {
      const Op& op = *pending.back();
      pending.pop_back();
      if (!members.insert(op.id).second) continue;
      for (const Value operand : op.operands) {
        if (IsInside(operand, op, places_[sinks[0]->id])) pending.push_back(operand.op);
      }
    }
    return members;
  }

  // The members whose results other ops use, directly or by way of other members.
  std::set<int> WantedOutside(const std::set<int>& members) const {
    std::map<int, int> inner_uses;  // By the id of a value.
    std::set<int> wanted;
    for (const int id : std::views::reverse(members)) {
      const Op& op = *graph_.ops[id];
      const auto is_wanted = [&](Value result) {
        return uses_[result.id()] > inner_uses[result.id()];
      };
      if (std::ranges::any_of(op.results(), is_wanted)) wanted.insert(id);
      if (wanted.contains(id) && places_[id].role != Role::kSink) continue;
      for (const Value operand : op.operands) ++inner_uses[operand.id()];
    }
    return wanted;
  }

  absl::StatusOr<Chain> Extract(const std::vector<const Op*>& sinks, bool has_relatives) const {
    Chain chain;
    Builder builder;
    std::map<int, Value> copies;  // By the id of a value.
    const auto input = [&](Value value, const Shape& shape) {
      chain.inputs.push_back(value);
      return Tensor{builder.Parameter(shape), &builder};
    };
    const std::set<int> members = MembersOf(sinks);
    for (const int id : members) {
      const Op& op = *graph_.ops[id];
      builder.set_location(op.location);
      Values operands;
      for (const Value operand : op.operands) {
        const bool is_inside = IsInside(operand, op, places_[sinks[0]->id]);
        operands.push_back(is_inside ? copies[operand.id()] : input(operand, operand.shape()));
      }
      if (op.opcode == Opcode::kIota) {
        const int64_t axis = op.attrs.Int(Attr::kIotaDimension);
        const Tensor values = input(op.result(), {op.shape().type, {op.shape().dims[axis]}});
        copies[op.first_value_id] = Broadcast(values, op.shape().dims, {axis});
        continue;
      }
      // A tiled product reads rows of scores where they lie, if they are its left operand.
      if (op.opcode == Opcode::kDot && IsScores(op.operands[1]) && ReducesLastAxis(op, 1)) {
        copies[op.first_value_id] = ExchangedDot(op, ToTensors(builder, operands));
        chain.orders[op.first_value_id] = InversePermutation(ExchangedAxes(op));
        continue;
      }
      for (const Value copy : builder.Clone(op, operands))
        copies[op.first_value_id + copy.index] = copy;
    }
    const std::set<int> wanted = WantedOutside(members);
    for (const Op* sink : sinks) {
      if (has_relatives || wanted.contains(sink->id))
        chain.results = Join(chain.results, sink->results());
    }
    Values results;
    for (const Value result : chain.results) results.push_back(copies[result.id()]);
    TENON_ASSIGN_OR_RETURN(chain.graph, builder.Finish(results));
    return chain;
  }

  const Graph& graph_;
  const std::vector<int> uses_;
  std::vector<Place> places_;  // By op id.
};

}  // namespace

absl::StatusOr<std::vector<Family>> FindChains(const Graph& graph, const Target& target) {
  return ChainFinder(graph, target).Run();
}

}  // namespace tenon
