#include "core/ir/rewrite.h"

#include <algorithm>
#include <utility>

namespace tenon {

Values ValueMap::Of(const Values& sources) const {
  Values mapped;
  for (const Value source : sources) mapped.push_back(values_[source.id()]);
  return mapped;
}

void ValueMap::Set(const Values& sources, const Values& replacements) {
  for (size_t i = 0; i < sources.size(); ++i) values_[sources[i].id()] = replacements[i];
}

void ValueMap::AddParameters(const Graph& source, Builder& builder) {
  for (const Value parameter : source.parameters) {
    values_[parameter.id()] = builder.Parameter(parameter.shape());
  }
}

absl::StatusOr<Region> Rewrite(const Graph& graph, const RewriteRule& rule) {
  ValueMap map(graph);
  return Rewrite(graph, rule, map);
}

absl::StatusOr<Region> Rewrite(const Graph& graph, const RewriteRule& rule, ValueMap& map) {
  Builder builder;
  map.AddParameters(graph, builder);
  bool is_changed = !BeginsWithParameters(graph);
  for (const auto& op : graph.ops) {
    if (op->opcode == Opcode::kParameter) continue;
    builder.set_location(op->location);
    const Values operands = map.Of(op->operands);
    const std::optional<Tensors> replaced = rule(*op, ToTensors(builder, operands), builder);
    TENON_RETURN_IF_ERROR(builder.status());
    is_changed |= replaced.has_value();
    if (replaced && !std::ranges::equal(*replaced, op->shapes, {}, &Value::shape)) {
      return Internal("a rewrite changed the shape of ", Describe(*op));
    }
    const Values results = replaced ? ToValues(*replaced) : builder.Clone(*op, operands);
    for (int i = 0; i < op->result_count(); ++i) map[op->result(i)] = results[i];
  }
  if (!is_changed) return graph.shared_from_this();
  return builder.Finish(map.Of(graph.results));
}

absl::StatusOr<Region> ApplyInsideOut(const Graph& graph, const GraphPass& pass,
                                      bool (*descend)(const Op&)) {
  std::vector<std::pair<int, std::vector<Region>>> changes;  // By the id of an op.
  for (const auto& op : graph.ops) {
    if (op->regions.empty() || !descend(*op)) continue;
    std::vector<Region> regions;
    for (const Region& region : op->regions) {
      TENON_ASSIGN_OR_RETURN(regions.emplace_back(), ApplyInsideOut(*region, pass, descend));
    }
    if (regions != op->regions) changes.emplace_back(op->id, std::move(regions));
  }
  if (changes.empty()) return pass(graph);
  auto next = changes.begin();
  const RewriteRule enter = [&](const Op& op, const Tensors& operands,
                                Builder& builder) -> std::optional<Tensors> {
    if (next == changes.end() || next->first != op.id) return std::nullopt;
    Op changed = op;
    changed.regions = std::move(next++->second);
    return ToTensors(builder, builder.Clone(changed, ToValues(operands)));
  };
  TENON_ASSIGN_OR_RETURN(const Region entered, Rewrite(graph, enter));
  return pass(*entered);
}

absl::StatusOr<Region> RewriteInsideOut(const Graph& graph, const RewriteRule& rule,
                                        bool (*descend)(const Op&)) {
  return ApplyInsideOut(graph, [&](const Graph& each) { return Rewrite(each, rule); }, descend);
}

bool HasOp(const Op& op, const std::function<bool(const Op&)>& is_wanted) {
  const auto holds = [&](const Region& region) { return HasOp(*region, is_wanted); };
  return is_wanted(op) || std::ranges::any_of(op.regions, holds);
}

bool HasOp(const Graph& graph, const std::function<bool(const Op&)>& is_wanted) {
  return std::ranges::any_of(graph.ops, [&](const auto& op) { return HasOp(*op, is_wanted); });
}

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.value_count);
  for (const auto& op : graph.ops) {
    for (const Value operand : op->operands) ++uses[operand.id()];
  }
  for (const Value result : graph.results) ++uses[result.id()];
  return uses;
}

std::vector<SmallVector<int>> PredecessorsOf(const Graph& graph) {
  std::vector<SmallVector<int>> predecessors(graph.ops.size());
  int last_effect = -1;
  for (const auto& op : graph.ops) {
    for (const Value operand : op->operands) predecessors[op->id].push_back(operand.op->id);
    if (!HasEffects(*op)) continue;
    if (last_effect >= 0) predecessors[op->id].push_back(last_effect);
    last_effect = op->id;
  }
  return predecessors;
}

const Literal* ConstantOf(Value value) {
  return value.op->opcode == Opcode::kConstant ? &value.op->attrs.Array(Attr::kValue) : nullptr;
}

const Literal* SplatOf(Value value) {
  const Literal* literal = ConstantOf(value);
  const bool usable = literal != nullptr && literal->is_splat() && !IsComplex(value.type()) &&
                      value.shape().elements() > 0;
  return usable ? literal : nullptr;
}

}  // namespace tenon
