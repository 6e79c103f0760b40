// How often control flow runs its regions.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// For estimates of a loop whose trips are not known.
inline constexpr int64_t kGuessedTrips = 16;

// The value of an integer splat, if sums and differences of a few such cannot overflow.
std::optional<int64_t> SmallInteger(Value value);

// What the loop states, or what follows from `for (i = first; i < limit; i += step)` with
// constants.
std::optional<int64_t> TripCountOf(const Op& loop);

// An estimate for any loop or branch.
double RunsOfEachRegion(const Op& op);

}  // namespace tenon
