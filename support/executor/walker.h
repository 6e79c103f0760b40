// Follows the blocks, loops and branches of a table of steps. C and C++.
#pragma once

#include <stdbool.h>

#include "c_api/tenon_standalone.h"
#include "executor/linkage.h"

// Its owner does all that touches a device, in functions that return false to end the walk.
typedef struct Walker {
  const int32_t* operands;
  TenonBinding* slots;        // Loops exchange these.
  const uint32_t* stop_flag;  // Another thread may set it, to end the walk before the next step.
  // Runs a step of any kind but a block, loop or branch.
  bool (*run)(struct Walker* walker, const TenonStep* step);
  // Fetches the first `size` bytes of a slot, as all earlier steps leave them.
  bool (*read)(struct Walker* walker, int32_t slot, void* value, size_t size);
  // Copies the first slot of each pair to the second.
  bool (*copy)(struct Walker* walker, const int32_t* pairs, const int32_t* end);
} Walker;

// Returns whether it has run the step and its descendants to their end.
EXECUTOR_FUNCTION bool Walk(Walker* walker, const TenonStep* step);
