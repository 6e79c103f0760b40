#pragma once

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// A convolution, in terms of those that have no padding, base dilation or reversal, and whose
// result is [batch, spatial..., feature] unless a CPU's vectors run along its pixels.
Tensor LegalizeConvolution(const Op& op, Tensor input, Tensor kernel, const Target& target);

}  // namespace tenon
