#include "core/passes/simplify/op_set.h"

#include <utility>

#include "core/ir/equality.h"

namespace tenon {

Values OpSet::FindOrAppend(Op op, Builder& builder) {
  if (op.shapes.empty() || HasEffects(op) || op.opcode == Opcode::kOptimizationBarrier) {
    return builder.Append(std::move(op));
  }
  const size_t hash = HashOf(op);
  for (auto [entry, end] = ops_.equal_range(hash); entry != end; ++entry) {
    if (SameOp(*entry->second, op)) return entry->second->results();
  }
  Values results = builder.Append(std::move(op));
  ops_.emplace(hash, results[0].op);
  return results;
}

}  // namespace tenon
