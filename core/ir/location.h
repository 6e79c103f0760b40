// Where an op came from, as users know it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "core/ir/graph.h"

namespace tenon {

using SharedText = std::shared_ptr<const std::string>;

// What a Location points to. Either text may be null.
struct Site {
  SharedText position = {};  // "model.py:12:8"
  // The framework's name for the op, after the scopes around it in its function, as in
  // "jit(step)/encoder/tanh".
  SharedText path = {};
  int32_t number = -1;  // While a plan is made: which op of the program this one came from.
};

inline constexpr size_t kMaxPathLength = 1024;

Location LocationAt(std::string position);

// These are empty if the location does not say.
absl::string_view PositionOf(const Location& location);
absl::string_view PathOf(const Location& location);

// The path without the op's own name. That of a call, such as "jit(layer)", is a scope too.
absl::string_view ScopeOf(const Location& location);

// The location of an op once the function that has it takes the place of `call`.
Location InsideCall(const Location& call, const Location& location);

}  // namespace tenon
