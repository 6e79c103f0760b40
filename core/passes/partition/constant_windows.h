#pragma once

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon::partition {

// Rewrites each read or update of most of an array, at a constant place, with a slice or a pad.
// Devices can share those by exchanging halos.
absl::StatusOr<Region> RewriteConstantWindows(const Region& graph);

}  // namespace tenon::partition
