#include "core/plan/order.h"

#include <algorithm>
#include <set>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"

namespace tenon {
namespace {

// The memory that the op reads, by the values that filled it.
Values StorageReadBy(const Op& op) {
  Values read;
  if (SharesMemory(op)) return read;
  for (const Value operand : op.operands) read.push_back(StorageOf(operand));
  return read;
}

}  // namespace

std::vector<const Op*> OrderOps(const Graph& graph, const std::vector<Values>& victims) {
  const std::vector<SmallVector<int>> predecessors = PredecessorsOf(graph);
  std::vector<SmallVector<int>> successors(graph.ops.size());
  std::vector<size_t> waiting(graph.ops.size());
  std::vector<int64_t> unread(graph.value_count);
  std::set<int> ready;
  for (const auto& op : graph.ops) {
    for (const int predecessor : predecessors[op->id]) successors[predecessor].push_back(op->id);
    for (const Value operand : StorageReadBy(*op)) ++unread[operand.id()];
    waiting[op->id] = predecessors[op->id].size();
    if (waiting[op->id] == 0) ready.insert(op->id);
  }

  std::set<int> deferred;
  std::vector<int> last_deferred_for(graph.value_count, -1);
  const auto defer = [&](const Op& op) {
    const Values read = StorageReadBy(op);
    const auto has_other_readers = [&](Value victim) {
      return unread[victim.id()] > std::ranges::count(read, victim);
    };
    const auto victim = std::ranges::find_if(victims[op.id], has_other_readers);
    if (victim == victims[op.id].end()) return false;
    last_deferred_for[victim->id()] = op.id;
    deferred.insert(op.id);
    return true;
  };

  std::vector<const Op*> order;
  while (!ready.empty() || !deferred.empty()) {
    const bool is_forced = ready.empty();
    std::set<int>& source = is_forced ? deferred : ready;
    const Op& op = *graph.ops[source.extract(source.begin()).value()];
    if (!is_forced && defer(op)) continue;
    order.push_back(&op);
    for (const Value operand : StorageReadBy(op)) {
      --unread[operand.id()];
      const int writer = last_deferred_for[operand.id()];
      if (deferred.erase(writer) > 0) ready.insert(writer);
    }
    for (const int successor : successors[op.id]) {
      if (--waiting[successor] == 0) ready.insert(successor);
    }
  }
  return order;
}

}  // namespace tenon
