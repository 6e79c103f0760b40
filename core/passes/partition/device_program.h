#pragma once

#include <string>

#include "core/base/status.h"
#include "core/ir/program.h"
#include "core/passes/partition/split_call.h"

namespace tenon {

// Takes a program as read to the one that every device runs. A count of 0 leaves the program's own.
//
// With several partitions, a program that has shardings is partitioned, and one without is taken to
// be per device already. Either way each port has its tiling, and the shape of one tile. `report`,
// if given, gets a line for each op that had to be gathered and computed whole.
absl::StatusOr<Program> ToDeviceProgram(const Program& program, int replica_count = 0,
                                        int partition_count = 0, std::string* report = nullptr,
                                        const partition::CallSplitter& splitter = {});

}  // namespace tenon
