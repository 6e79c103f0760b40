// Makes the copies that core/target/products.h describes.
#pragma once

#include "core/ir/tensor.h"

namespace tenon {

// Each takes the right operand of the product, and the width of a panel.
Tensor PackPanels(const Op& product, Tensor rhs, int64_t columns);
Tensor PackWinogradWeights(const Op& convolution, Tensor kernel, int64_t columns);

Tensor PackNibbles(Tensor x, int64_t lanes);

}  // namespace tenon
