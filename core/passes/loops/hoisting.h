// Which values of a loop to compute before it.
#pragma once

#include "core/ir/tensor.h"

namespace tenon {

// The last values on each path through a loop's body that are the same on every trip and are worth
// storing. Views and values that outgrow their inputs are cheaper to redo in a fusion.
Values ChooseHoisted(const Graph& body);

// The invariant copies that barriers make in a loop's body, up to so many bytes, and all kept ones.
Values InvariantCopies(const Graph& body, int64_t room);

// Builds the loop anew on `initial`, with these invariant values of its body computed before it.
// `uses` are those of the graph that holds the loop.
Tensors HoistFromLoop(const Op& loop, const Tensors& initial, Values hoisted,
                      const std::vector<int>& uses);

}  // namespace tenon
