// For passes that run an op on a part of its arrays.
#pragma once

#include <algorithm>

#include "core/ir/graph.h"

namespace tenon {

// Shrinks the attributes that repeat the size of an axis, to fit the op's first operand.
inline void FitSizesToOperand(Op& op) {
  const Attr key = op.opcode == Opcode::kSlice ? Attr::kLimitIndices : Attr::kSliceSizes;
  if (!op.attrs.Has(key) || op.kind() != OpKind::kMovement) return;
  Dims sizes = op.attrs.Ints(key);
  const Dims& part = op.operands[0].dims();
  for (size_t axis = 0; axis < std::min(sizes.size(), part.size()); ++axis) {
    sizes[axis] = std::min(sizes[axis], part[axis]);
  }
  op.attrs.Set(key, std::move(sizes));
}

}  // namespace tenon
