// How often control flow runs its regions.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// The value of an integer splat, if sums and differences of a few such cannot overflow.
std::optional<int64_t> SmallInteger(Value value);

// What the loop states, or what follows from `for (i = first; i < limit; i += step)` with
// constants.
std::optional<int64_t> TripCountOf(const Op& loop);

// An estimate for any loop or branch.
double RunsOfEachRegion(const Op& op);

}  // namespace tenon
