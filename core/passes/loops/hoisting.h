// Which values of a loop to compute before it.
#pragma once

#include "core/ir/graph.h"

namespace tenon {

// The last values on each path through a loop's body that are the same on every trip and are worth
// storing. Views and values that outgrow their inputs are cheaper to redo in a fusion.
Values ChooseHoisted(const Graph& body);

}  // namespace tenon
