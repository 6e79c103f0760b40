// Threads may share the trips of a loop that are independent, if their buffers keep them apart too.
#pragma once

#include "core/plan/actions.h"

namespace tenon {

// Completes the private buffers of each loop that has a counter among them. A loop that would
// write more of a common buffer than a trip's slice is left with none.
void FindPrivateBuffers(BufferedProgram& program);

}  // namespace tenon
