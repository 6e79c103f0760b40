// Splits an op along an axis on which its results come from other places of its operands. Each
// device then needs a halo: the elements just beyond its own tile, which its neighbours send.
#pragma once

#include <functional>
#include <optional>

#include "core/ir/tensor.h"
#include "core/passes/partition/grid.h"

namespace tenon::partition {

// Along one axis, element i of a result reads `span` places from offset + i * stride on. The
// operand's elements lie in those places that are multiples of `spacing`.
struct Footprint {
  int64_t axis;  // The operand's.
  int64_t offset = 0;
  int64_t stride = 1;
  int64_t span = 1;
  int64_t spacing = 1;
};

// For a slice, pad, concatenation, window or convolution, along an axis where halos can serve.
std::optional<Footprint> FootprintOf(const Op& op, int operand, int64_t result_axis);

struct TileSource {
  Grid& grid;
  const Splits& manual;
  const std::vector<Sharding>& homes;  // By value id.
  std::function<Tensor(Value, const Sharding&)> get;
  // Is told of an operand that has to be gathered along an axis after all.
  std::function<void(int operand, int64_t axis)> report_gather;
};

// The op by which a device computes its tile of the result, apart from its shapes.
Op WithHalos(const TileSource& source, const Op& op, const std::vector<Sharding>& operands,
             const Sharding& result);

}  // namespace tenon::partition
