// Builds the ops of a per-device program that depend on the device.
#pragma once

#include "core/ir/collectives.h"
#include "core/ir/tensor.h"

namespace tenon {

Tensor DeviceId(Builder& builder);
// The i32 scalar table[device].
Tensor ForThisDevice(Builder& builder, const Dims& table);
// Picks between two arrays by a scalar.
Tensor SelectWhole(Tensor condition, Tensor a, Tensor b);

// A collective of one operand. `reducer` is null for one that only moves data.
Tensor Collective(Opcode opcode, Tensor x, const Groups& groups, Attributes attrs = {},
                  const Region& reducer = nullptr);

}  // namespace tenon
