#pragma once

#include "core/base/status.h"
#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon {

// For a GPU with matrix units: makes each sink of a family a fusion that computes its own scores.
absl::StatusOr<Region> FuseScores(const Graph& graph, const Target& target, bool allow_tf32);

}  // namespace tenon
