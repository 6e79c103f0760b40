// Finds where a mask hides scores from a softmax, and how far along the keys it shows any.
#pragma once

#include <optional>

#include "core/ir/rewrite.h"

namespace tenon {

// An array, and its axis that runs along the keys.
struct Keyed {
  Value value;
  int64_t axis;
};

inline bool IsZero(Value value) {
  return SplatOf(value) != nullptr && SplatOf(value)->DoubleAt(0) == 0;
}

// Where the axis of a reshape's or a transpose's operand goes. Nothing for any other op.
std::optional<int64_t> AxisOfResult(const Op& view, int64_t axis);
// Which axis of the operand of a reshape, a transpose or a broadcast becomes this one.
std::optional<int64_t> AxisOfOperand(const Op& view, int64_t axis);

struct Mask {
  Keyed condition;
  bool shows_if;        // The value of the condition where scores are kept.
  const Literal* fill;  // A very negative number, which takes the place of the others.
  int scores;           // The number of the operand that has them.
};

// Whether the op selects a fill for some scores, or adds one so large that it absorbs them.
std::optional<Mask> MaskOf(const Op& op, int64_t axis);

// An i32, as tenon.prefix takes it, from which on the mask shows no key to any row.
Tensor CountOfShownKeys(const Mask& mask, ValueMap& map, Builder& builder);

}  // namespace tenon
