// Into which tiles to cut a chain.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "core/passes/batches/axis_classes.h"
#include "core/target/target.h"

namespace tenon {

// An axis of the scores, with all those that go with it. A result without it sums over it.
struct Cut {
  std::set<AxisClasses::Class> classes;
  int64_t size;
  int64_t tile = 1;
  bool is_summed = false;  // By any result.

  std::optional<int64_t> AxisOf(const AxisClasses& all, Value value) const;
};

// All cuts but the last are taken one member at a time. The last is divided into chunks, and those
// into blocks of one tile. Threads share the members and chunks, and take a chunk's blocks in
// order. If the tiles are too many for the axis, the last ones step back.
struct ChainTiling {
  std::vector<Cut> cuts;
  int64_t chunks = 1;
  int64_t blocks = 1;

  int64_t members() const;
};

// `classes` are of the chain's graph. Nothing, if tiles would not pay.
std::optional<ChainTiling> ChooseCuts(const AxisClasses& classes, bool repeats_scores,
                                      const Target& target);

}  // namespace tenon
