#include "core/passes/fusion/recomputing.h"

#include <algorithm>

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/target/gpu.h"

namespace tenon {
namespace {

// About what a GPU does in the time of loading and storing a narrow element.
constexpr double kMaxRecomputedWork = 48;

// Whether what comes before the op and what comes after it are never in one kernel.
bool StartsLayer(const Op& op) {
  return IsProduct(op) || !(IsInlinable(op) || IsHero(op) || op.kind() == OpKind::kSource);
}

template <typename List, typename Item>
void AddIfNew(List& list, const Item& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

}  // namespace

Recomputing::Recomputing(const Graph& graph, const Target& target,
                         absl::FunctionRef<bool(Value)> is_updated)
    : target_(target), recipes_(graph.ops.size()), layers_(graph.ops.size()) {
  for (const auto& op : graph.ops) {
    int layer = 0;
    for (const Value operand : op->operands) layer = std::max(layer, layers_[operand.op->id]);
    layers_[op->id] = layer + (StartsLayer(*op) ? 1 : 0);
    recipes_[op->id] = RecipeFor(*op, is_updated);
  }
}

Recomputing::Recipe Recomputing::RecipeFor(const Op& op,
                                           absl::FunctionRef<bool(Value)> is_updated) const {
  const bool is_spread = op.opcode == Opcode::kBroadcast || op.kind() == OpKind::kSource;
  if (!IsInlinable(op) || !(KeepsFlatOrder(op) || is_spread)) return {};
  Recipe recipe = {.steps = {&op}};
  for (const Value operand : op.operands) {
    if (is_updated(operand)) return {};
    if (4 * operand.shape().elements() <= op.shape().elements()) continue;
    const Recipe& part = recipes_[operand.op->id];
    if (part.steps.empty()) AddIfNew(recipe.sources, operand);
    for (const Value source : part.sources) AddIfNew(recipe.sources, source);
    for (const Op* step : part.steps) AddIfNew(recipe.steps, step);
  }
  int64_t bytes = 0;
  double work = 0;
  for (const Value source : recipe.sources) bytes += source.shape().bytes();
  for (const Op* step : recipe.steps) work += ElementWork(*step);
  const bool is_cheap = work <= kMaxRecomputedWork && recipe.steps.size() <= kMaxRecomputedWork;
  return is_cheap && bytes <= op.shape().bytes() ? recipe : Recipe{};
}

bool Recomputing::Pays(const Op& op, const Op& root) const {
  if (recipes_[op.id].steps.empty() || IsProduct(root) || op.shape().rank() == 0) return false;
  const int64_t row_bytes = op.shape().dims.back() * ByteSize(op.shape().type);
  return layers_[root.id] > layers_[op.id] || row_bytes > gpu::RowSharedBytes(target_);
}

}  // namespace tenon
