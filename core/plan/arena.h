#pragma once

#include <vector>

#include "core/plan/plan.h"

namespace tenon {

// Gives the arena's slots offsets, such that those in use at the same time do not overlap, and
// sets the arena's size. A slot that no step uses gets size 0.
void LayOutArena(Plan& plan);

// The slots that hold memory at the step where the most is held.
std::vector<int32_t> SlotsAtPeak(const Plan& plan);

}  // namespace tenon
