#include "core/passes/simplify/op_set.h"

#include <algorithm>
#include <utility>

#include "core/ir/equality.h"

namespace tenon {

Values OpSet::FindOrAppend(Op&& op, Builder& builder) {
  if (op.shapes.empty() || HasEffects(op) || op.opcode == Opcode::kOptimizationBarrier) {
    return builder.Append(std::move(op));
  }
  const Op*& known = PlaceOf(op);
  if (known == nullptr) known = builder.Append(std::move(op))[0].op;
  return known->results();
}

// It holds an equal op, or is empty.
const Op*& OpSet::PlaceOf(const Op& op) {
  const auto suits = [&](const Op* held) { return held == nullptr || SameOp(*held, op); };
  if (!op.operands.empty()) {
    const size_t last = std::ranges::max(op.operands, {}, &Value::id).id();
    if (last >= first_users_.size()) first_users_.resize(2 * last + 8);
    if (suits(first_users_[last])) return first_users_[last];
  }
  for (size_t key = HashOf(op);; ++key) {
    if (const Op*& held = others_[key]; suits(held)) return held;
  }
}

}  // namespace tenon
