// Whether a loop runs faster on tiles of its batch, and on which.
#pragma once

#include <optional>

#include "core/passes/batches/axis_classes.h"
#include "core/passes/batches/tiles.h"
#include "core/target/target.h"

namespace tenon {

struct TileChoice {
  AxisClasses::Class batch;
  Tiling tiling;
};

// `classes` are of a graph that is just the loop, on its parameters. The choice ignores the number
// of threads, since the size of an op decides the order of its sums.
std::optional<TileChoice> ChooseTiles(const AxisClasses& classes, const Target& target);

}  // namespace tenon
