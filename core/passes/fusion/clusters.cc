#include "core/passes/fusion/clusters.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/ir/rewrite.h"
#include "core/passes/simplify/op_set.h"

namespace tenon {
namespace {

// Values of the old graph, each with the number of the holder's result that stands for it.
using Outputs = std::vector<std::pair<Value, size_t>>;

// Builds the region for `members`, and gives the holder its operands and shapes. Values that turn
// out equal share one result, since a stage writes to one place.
absl::StatusOr<Outputs> BuildRegion(const SmallVector<const Op*>& members,
                                    const std::vector<bool>& escapes,
                                    const Clusters::Outliner& outliner, Op& holder) {
  Builder region;
  OpSet known;
  region.set_filter([&](Op op) { return known.FindOrAppend(std::move(op), region); });
  absl::flat_hash_map<int, Value> inside;
  Outputs outputs;
  Values results;
  for (const Op* member : members) {
    Values operands;
    for (const Value operand : member->operands) {
      if (!inside.contains(operand.id())) {
        inside[operand.id()] = region.Parameter(operand.shape());
        holder.operands.push_back(operand);
      }
      operands.push_back(inside[operand.id()]);
    }
    const Values copies = outliner.add_member(*member, std::move(operands), region);
    for (const Value result : member->results()) {
      inside[result.id()] = copies[result.index];
      if (!escapes[result.id()]) continue;
      const size_t number = std::ranges::find(results, copies[result.index]) - results.begin();
      if (number == results.size()) results.push_back(copies[result.index]);
      outputs.emplace_back(result, number);
    }
  }
  holder.shapes = ShapesOf(results);
  TENON_ASSIGN_OR_RETURN(holder.regions.emplace_back(), region.Finish(results));
  return outputs;
}

}  // namespace

Clusters::Clusters(const Graph& graph) : graph_(graph) {
  const std::vector<SmallVector<int>> predecessors = PredecessorsOf(graph);
  for (const auto& op : graph.ops) {
    SmallVector<int> nodes;
    for (const int predecessor : predecessors[op->id]) {
      if (node_of_[predecessor] >= 0) nodes.push_back(node_of_[predecessor]);
    }
    node_of_.push_back(op->kind() == OpKind::kSource ? -1 : reachability_.AddNode(nodes));
    cluster_of_.push_back(op->id);
    members_.push_back({op.get()});
  }
}

bool Clusters::CanMerge(int a, int b) const {
  return reachability_.CanMerge(node_of_[a], node_of_[b]);
}

void Clusters::Merge(int kept, int absorbed) {
  reachability_.Merge(node_of_[kept], node_of_[absorbed]);
  for (const Op* op : std::exchange(members_[absorbed], {})) {
    cluster_of_[op->id] = kept;
    members_[kept].push_back(op);
  }
  std::ranges::sort(members_[kept], {}, &Op::id);
}

void Clusters::ForEachEdge(int a, int b, const std::function<void(const Op&, int)>& visit) const {
  for (const auto& [users, producers] : {std::pair(a, b), std::pair(b, a)}) {
    for (const Op* user : members_[users]) {
      for (int i = 0; i < std::ssize(user->operands); ++i) {
        if (Of(*user->operands[i].op) == producers) visit(*user, i);
      }
    }
  }
}

// As close to the graph's own order as the clusters allow.
std::vector<int> Clusters::TopologicalOrder() const {
  const std::vector<SmallVector<int>> predecessors = PredecessorsOf(graph_);
  std::vector<SmallVector<int>> successors(graph_.ops.size());
  std::vector<int> waiting(graph_.ops.size());
  for (const auto& op : graph_.ops) {
    for (const int predecessor : predecessors[op->id]) {
      if (cluster_of_[predecessor] == Of(*op)) continue;
      successors[cluster_of_[predecessor]].push_back(Of(*op));
      ++waiting[Of(*op)];
    }
  }
  const auto is_later = [&](int a, int b) { return members_[a][0]->id > members_[b][0]->id; };
  std::priority_queue<int, std::vector<int>, decltype(is_later)> ready(is_later);
  for (const auto& op : graph_.ops) {
    if (Of(*op) == op->id && waiting[op->id] == 0) ready.push(op->id);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int successor : successors[order.back()]) {
      if (--waiting[successor] == 0) ready.push(successor);
    }
  }
  return order;
}

absl::StatusOr<Region> Clusters::Outline(const Outliner& outliner) const {
  std::vector<bool> escapes(graph_.value_count);
  for (const Value result : graph_.results) escapes[result.id()] = true;
  for (const auto& op : graph_.ops) {
    for (const Value operand : op->operands) {
      if (Of(*operand.op) != Of(*op)) escapes[operand.id()] = true;
    }
  }
  Builder builder;
  ValueMap map(graph_);
  map.AddParameters(graph_, builder);
  for (const int cluster : TopologicalOrder()) {
    const Op& first = *members_[cluster].front();
    if (first.opcode == Opcode::kParameter) continue;
    if (members_[cluster].size() == 1) {
      map.Set(first.results(), builder.Clone(first, map.Of(first.operands)));
      continue;
    }
    Op holder{.location = first.location};
    outliner.describe(cluster, holder);
    TENON_ASSIGN_OR_RETURN(const Outputs outputs,
                           BuildRegion(members_[cluster], escapes, outliner, holder));
    holder.operands = map.Of(holder.operands);
    const Values results = builder.Append(std::move(holder));
    for (const auto& [value, number] : outputs) map[value] = results[number];
  }
  return builder.Finish(map.Of(graph_.results));
}

}  // namespace tenon
