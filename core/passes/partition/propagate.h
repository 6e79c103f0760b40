// Chooses a sharding for every value, from those that the program states.
#pragma once

#include <unordered_map>
#include <vector>

#include "core/passes/partition/grid.h"

namespace tenon::partition {

struct Boundary {
  Splits manual;
  // Of a manual op's operands and then its results, as they enter and leave.
  std::vector<Sharding> shardings;
};

struct Propagated {
  std::unordered_map<const Graph*, std::vector<Sharding>> values;  // By value id.
  std::unordered_map<const Op*, Boundary> boundaries;
  std::vector<Sharding> results;  // Of the program.
};

// No two ops of the program may share a region, as none do once calls are inlined.
absl::StatusOr<Propagated> Propagate(const Program& program, Grid& grid);

}  // namespace tenon::partition
