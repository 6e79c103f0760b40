// Recognises the dots that plugins can claim.
#pragma once

#include "core/passes/calls/offers.h"

namespace tenon {

// Whether the op is a dot whose f32 operands may be rounded to tf32. Each example of a batch gets
// the same answer, whatever the batch's size.
bool TakesTf32(const Op& op, const Tensors& operands, bool allow_tf32);
Tensor RoundToTf32(Tensor x);

// The ways to offer a dot as a batch of matrix products, the best first.
std::vector<ProductOffer> OffersOfDot(const Op& op, const Tensors& operands);

}  // namespace tenon
