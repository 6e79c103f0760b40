// Recognises the convolutions that plugins can claim, and those that are the gradients of others.
#pragma once

#include "core/passes/calls/offers.h"

namespace tenon {

// The ways to offer the op, of which the first moves the fewest bytes.
std::vector<ProductOffer> OffersOfConvolution(const Op& op, const Tensors& operands);

}  // namespace tenon
