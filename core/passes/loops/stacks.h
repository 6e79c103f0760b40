// State that a counted loop fills slice by slice, as a scan does its outputs.
#pragma once

#include <vector>

#include "core/ir/graph.h"

namespace tenon {

// Whether the state is a scalar that starts at 0, and to which each trip adds 1.
bool CountsTrips(const Op& loop, int state);

// The states of which each trip overwrites a slice of its own, until none is left, and that the
// loop never reads.
std::vector<int> StacksOf(const Op& loop, int64_t trips);

}  // namespace tenon
