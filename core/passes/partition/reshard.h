// Moves an array from one sharding to another.
#pragma once

#include "core/ir/tensor.h"
#include "core/passes/partition/grid.h"

namespace tenon::partition {

// What one device holds of an array.
struct LocalArray {
  Tensor value;
  Sharding sharding;
};

// No data passes between partitions that differ along `manual`. The result has `type`, to which
// a wider partial sum is rounded as soon as it is reduced.
Tensor Reshard(Grid& grid, const Splits& manual, LocalArray tile, const Sharding& wanted,
               ElementType type);

}  // namespace tenon::partition
