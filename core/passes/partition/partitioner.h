#pragma once

#include <string>

#include "core/base/status.h"
#include "core/ir/program.h"
#include "core/passes/partition/split_call.h"

namespace tenon::partition {

// Rewrites a program of global shapes, with its calls inlined and its collectives resolved, for one
// device. Appends to `report` a line for each operand that an op could not take in tiles.
absl::Status Partition(Program& program, const CallSplitter& splitter, std::string& report);

}  // namespace tenon::partition
