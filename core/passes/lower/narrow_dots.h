// Dots whose factors stay narrow, for a CPU's dot instructions.
#pragma once

#include <optional>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// The dot's totals as i32 or f32. Nothing, if no instruction suits it.
std::optional<Tensor> DotOfNarrowFactors(const Op& dot, const Tensors& operands,
                                         const Target& target);

}  // namespace tenon
