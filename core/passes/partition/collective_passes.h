// The passes that take collectives through the forms of core/ir/collectives.h. Calls must have been
// inlined.
#pragma once

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

struct DeviceCounts {
  int replicas = 1;
  int partitions = 1;

  int devices() const { return replicas * partitions; }
};

// From the form as read to that of a per-device program, with every group checked. With one
// partition, shardings go too.
absl::StatusOr<Region> ResolveCollectives(const Graph& graph, DeviceCounts counts);

// To the form that the runtime gets. A graph that is still as read is taken to be for one device.
absl::StatusOr<Region> LowerCollectives(const Graph& graph);

// Takes the lowered minima and maxima of floats on integers of the same order. The libraries of
// GPUs would pass over a NaN.
absl::StatusOr<Region> ReduceOrderKeys(const Graph& graph);

// Joins small lowered all-reduces that do not depend on one another.
absl::StatusOr<Region> CombineAllReduces(const Graph& graph);

}  // namespace tenon
