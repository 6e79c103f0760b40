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

// No data passes between partitions that differ along `manual`. `shape` is the whole array's, to
// whose type a wider partial sum is rounded as soon as it is reduced.
Tensor Reshard(Grid& grid, const Splits& manual, LocalArray tile, const Sharding& wanted,
               const Shape& shape);

}  // namespace tenon::partition
