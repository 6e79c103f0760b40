#include "core/passes/chains/families.h"

#include <algorithm>
#include <set>

#include "core/ir/loops.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

using Place = PlaceInFamily;
using Role = Place::Role;

bool KeepsElements(const Op& op) {
  return op.kind() == OpKind::kElementwise || op.opcode == Opcode::kReshape ||
         op.opcode == Opcode::kTranspose;
}

class FamilyFinder {
 public:
  FamilyFinder(const Graph& graph, const Target& target)
      : graph_(graph), target_(target), places_(graph.ops.size()) {}

  std::vector<Place> Run() {
    Find();
    return std::move(places_);
  }

 private:
  bool IsScores(Value value) const { return places_[value.op->id].role == Role::kScores; }

  int Root(int id) {
    while (places_[id].family != id) id = places_[id].family = places_[places_[id].family].family;
    return id;
  }

  bool IsSink(const Op& op) const {
    if (op.opcode == Opcode::kReduce) return ReductionSize(op) > 1;
    const auto is_scores = [&](Value operand) { return IsScores(operand); };
    return op.opcode == Opcode::kDot && std::ranges::count_if(op.operands, is_scores) == 1 &&
           2 * op.shape().elements() <=
               std::ranges::find_if(op.operands, is_scores)->shape().elements();
  }

  void Find() {
    std::vector<int> escaping;
    std::vector<int> products;
    for (const auto& op : graph_.ops) {
      Place& place = places_[op->id];
      place.family = op->id;
      bool takes_scores = false;
      for (const Value operand : op->operands) {
        takes_scores = takes_scores || IsScores(operand);
        if (IsScores(operand)) places_[Root(operand.op->id)].family = op->id;
      }
      if (takes_scores ? KeepsElements(*op) : MakesScores(*op, target_)) {
        place.role = Role::kScores;
      } else if (takes_scores && IsSink(*op)) {
        place.role = Role::kSink;
        if (op->opcode == Opcode::kDot) products.push_back(op->id);
      } else if (takes_scores) {
        escaping.push_back(op->id);
      }
    }
    for (const Value result : graph_.results) {
      if (IsScores(result)) escaping.push_back(result.op->id);
    }
    std::set<int> chosen;
    for (const int id : products) chosen.insert(Root(id));
    for (const int id : escaping) chosen.erase(Root(id));
    for (const auto& op : graph_.ops) {
      places_[op->id].family = Root(op->id);
      if (!chosen.contains(places_[op->id].family)) places_[op->id].role = Role::kOther;
    }
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<Place> places_;
};

}  // namespace

bool MakesScores(const Op& op, const Target& target) {
  // Beside a deeper product, storing its result costs little.
  constexpr int64_t kMaxDepth = 256;
  if (op.opcode != Opcode::kDot || !IsFloat(op.shape().type) || op.shape().rank() == kMaxRank ||
      op.shape().elements() * std::max(4, ByteSize(op.shape().type)) <
          target.tuning.min_chain_bytes) {
    return false;
  }
  const ProductSizes sizes = ProductSizesOf(op);
  return sizes.k <= kMaxDepth && std::min(sizes.m, sizes.n) >= 2 * sizes.k;
}

bool IsGenerated(Value value, int depth) {
  constexpr int kMaxDepth = 8;
  const Op& op = *value.op;
  if (op.opcode == Opcode::kBroadcast || op.opcode == Opcode::kIota || SplatOf(value)) return true;
  return depth < kMaxDepth && KeepsElements(op) &&
         ElementWork(op) <= InfoOf(Opcode::kMaximum).work &&
         std::ranges::all_of(op.operands, [&](Value each) { return IsGenerated(each, depth + 1); });
}

std::vector<PlaceInFamily> FindFamilies(const Graph& graph, const Target& target) {
  return FamilyFinder(graph, target).Run();
}

}  // namespace tenon
