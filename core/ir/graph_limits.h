// How deep and how large a graph may be. Passes recurse into regions and copy a shared one for each
// use, so whatever makes a graph from a caller's input checks it here.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

// Of regions and calls. A graph that has none is one level.
inline constexpr int kMaxGraphLevels = 200;
// With each region and callee counted wherever it is used.
inline constexpr int64_t kMaxInlinedOps = 20'000'000;

absl::Status CheckLevels(int levels);

// Measures each region once, and keeps it alive. Check inner graphs first, as this recurses too.
class GraphLimits {
 public:
  absl::Status Check(const Graph& graph);
  // For graphs that Tenon derives, which may have a level more than their source.
  absl::Status CheckSize(const Graph& graph);

 private:
  struct Extent {
    int levels = 1;
    int64_t ops = 0;  // Stops just past the limit.
  };

  Extent Measure(const Graph& graph);

  std::unordered_map<Region, Extent> known_;
};

}  // namespace tenon
