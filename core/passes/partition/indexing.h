#pragma once

#include "core/ir/builder.h"
#include "core/passes/partition/grid.h"

namespace tenon::partition {

// Adds a gather or scatter whose first operand is a tile, while its indices are those of the whole
// array. What lies in other tiles, a scatter skips and a gather gives as the identity of a sum.
Values IndexTile(Builder& builder, const Grid& grid, Op op, const Sharding& sharding);

}  // namespace tenon::partition
