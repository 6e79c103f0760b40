// What is known of the scores in a *tail*: the keys from some count on, which a mask hides from
// every row. The mask makes them all alike. Their exponentials are then zero, unless a row is
// hidden whole, and so is every product with those. A sum need not take them, and so they need not
// be made.
#pragma once

#include <optional>
#include <vector>

#include "core/passes/masks/masks.h"

namespace tenon {

// Where a tail begins.
struct Cutoff {
  // Either the op that masks, or an exponential. That one's tail is empty unless it is zero.
  const Op* source = nullptr;
  int64_t axis = 0;

  explicit operator bool() const { return source != nullptr; }
  bool operator==(const Cutoff&) const = default;
};

struct Tail {
  Cutoff cutoff;
  // Otherwise each row's elements are alike, and follow from the mask's fill.
  bool is_zero() const { return cutoff.source->opcode == Opcode::kExp; }
  explicit operator bool() const { return static_cast<bool>(cutoff); }
};

// All by op id.
struct Tails {
  std::vector<Tail> known;
  // For a sum, a product or a maximum: the operand whose tail it need not read, or else -1.
  std::vector<int> skipping;
  std::vector<Cutoff> needed;  // Nothing, if all of the op's result is.
};

// Only masks count whose tails a product can skip, below the highest precision. Nothing, if none
// do.
std::optional<Tails> FindTails(const Graph& graph);

// For an op that masks scores which are long enough to have a tail.
std::optional<int64_t> AxisOfKeys(const Op& op);

}  // namespace tenon
