#pragma once

#include "core/base/status.h"
#include "core/ir/graph.h"
#include "core/passes/pass_options.h"
#include "core/target/target.h"

namespace tenon {

// Runs every graph pass in order. In the result, all arithmetic is inside fusions. A donated
// parameter is known to differ from run to run.
absl::StatusOr<Region> RunPasses(Region graph, const Target& target, const PassOptions& options,
                                 const std::vector<bool>& is_donated = {});

}  // namespace tenon
