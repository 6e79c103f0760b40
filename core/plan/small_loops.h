// A loop of small steps is best run as one kernel, from which a cancelled run must still get out.
#pragma once

#include "core/plan/actions.h"
#include "core/target/target.h"

namespace tenon {

// Whether the loop might go on for more than a fraction of a second, however small its steps are.
bool IsLong(const Action& loop);

// Marks the loops that suit one kernel, and prepares the long ones among them for the target's way
// of stopping them.
void MarkSmallLoops(BufferedProgram& program, const Target& target);

}  // namespace tenon
