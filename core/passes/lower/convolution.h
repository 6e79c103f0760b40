#pragma once

#include "core/ir/tensor.h"

namespace tenon {

// A convolution, in terms of those that have no padding, base dilation or reversal, and whose
// result is [batch, spatial..., feature].
Tensor LegalizeConvolution(const Op& op, Tensor input, Tensor kernel);

}  // namespace tenon
