// Recognises the dots that plugins can claim.
#pragma once

#include <optional>

#include "c_api/tenon_claims.h"
#include "core/ir/tensor.h"

namespace tenon {

struct MatrixProduct {
  TenonClaim claim;
  Tensors operands;  // As they were, unless their axes had to move.
};

// Whether the op is a dot whose f32 operands may be rounded to tf32. Each example of a batch gets
// the same answer, whatever the batch's size.
bool TakesTf32(const Op& op, const Tensors& operands, bool allow_tf32);
Tensor RoundToTf32(Tensor x);

// A large dot as a batch of matrix products, if a claim can have its types.
std::optional<MatrixProduct> MatrixProductOf(const Op& op, const Tensors& operands);

}  // namespace tenon
