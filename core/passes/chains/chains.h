// Finds chains of ops such as attention, whose inner arrays are much larger than their inputs.
//
// The sinks of a family form one chain, unless some need what others have led to, as those of a
// gradient do. Each further chain then computes its scores anew.
#pragma once

#include <map>
#include <vector>

#include "core/base/status.h"
#include "core/passes/chains/families.h"

namespace tenon {

struct Chain {
  // A graph of its own, with a parameter for each use of an input.
  Region graph;
  // In the graph that it was found in. An iota whose parameter is a vector stands for its values.
  Values inputs;
  Values results;
  // By the id of a result: the transpose that makes it of the graph's, if it needs one.
  std::map<int, Dims> orders;
};

using Family = std::vector<Chain>;

// The families whose scores go nowhere but into the sinks of a few chains.
absl::StatusOr<std::vector<Family>> FindChains(const Graph& graph, const Target& target);

}  // namespace tenon
