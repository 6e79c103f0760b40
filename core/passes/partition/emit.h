// Builds the ops of a per-device program that depend on the device.
#pragma once

#include <functional>

#include "core/ir/collectives.h"
#include "core/ir/tensor.h"
#include "core/passes/partition/grid.h"

namespace tenon {

Tensor DeviceId(Builder& builder);
// The i32 scalar table[device].
Tensor ForThisDevice(Builder& builder, const Dims& table);
// The i32 scalar first + p * step, where p is the device's position along `splits`.
Tensor StartOfTile(Builder& builder, const partition::Grid& grid, const partition::Splits& splits,
                   int64_t first, int64_t step);
// An array of `dims` that counts from there along `axis`.
Tensor PlacesInTile(Builder& builder, const partition::Grid& grid, const Dims& dims, int64_t axis,
                    const partition::Splits& splits, int64_t first, int64_t step);
// Picks between two arrays by a scalar.
Tensor SelectWhole(Tensor condition, Tensor a, Tensor b);

// A collective of one operand. `reducer` is null for one that only moves data.
Tensor Collective(Opcode opcode, Tensor x, const Groups& groups, Attributes attrs = {},
                  const Region& reducer = nullptr);

// Above this, sending narrow floats as f32 costs more than one more meeting of the devices.
inline constexpr int64_t kMaxWidenedBytes = int64_t{64} << 10;

// An all-reduce in two steps, among groups of one size. `reduce_scatter` takes a row of `x` for
// each device of a group and gives this device's total, in the type in which all then gather it.
Tensor AllReduceInShares(Tensor x, const Groups& groups,
                         const std::function<Tensor(Tensor rows)>& reduce_scatter);

}  // namespace tenon
