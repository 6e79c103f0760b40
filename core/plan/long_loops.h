// A loop of small steps is best run as one kernel, from which a cancelled run must still get out.
#pragma once

#include <functional>

#include "core/plan/actions.h"

namespace tenon {

// Whether the loop might go on for more than a fraction of a second, however small its steps are.
bool IsLong(const Action& loop);

// Makes each long loop that `is_small` a loop around a short one, which can be a kernel. A loop
// that holds a long one is left to the executor.
void SliceLongLoops(Actions& actions, const std::function<bool(const Action&)>& is_small);

}  // namespace tenon
