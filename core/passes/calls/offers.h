// What the offers of ops to a plugin share.
#pragma once

#include "core/ir/ops/external_call.h"
#include "core/ir/tensor.h"

namespace tenon {

// One way to hand over a dot or convolution.
struct ProductOffer {
  TenonClaim claim;
  Tensors operands;  // As they were, unless their axes had to move.
  Dims result_axes;  // The op's axes, in the order in which the claim's result has them.
};

// Of a product, an FFT or attention: whether it gains more from a library than it would from
// fusion.
bool IsWorthOffering(const TenonClaim& claim, const CallProviders& providers);

// As much of a claim as thresholds look at. A dot has the op for its narrowest factors.
TenonClaim SizesOfProduct(const Op& product);

inline bool Has16Bits(ElementType type) {
  return type == ElementType::kF16 || type == ElementType::kBF16;
}

// The array of 8-bit numbers that a dot's operand widens, as it does if the two differ in type.
// Otherwise the operand.
Value BytesBehind(Value operand);

// Sets the types of a product's claim, and the op of a dot's. False if no claim can have them.
bool SetTypes(const Op& product, ElementType lhs, ElementType rhs, TenonClaim& claim);

inline Shape ScratchOf(const TenonClaimTerms& terms) {
  return {ElementType::kU8, {static_cast<int64_t>(terms.scratch_bytes)}};
}

}  // namespace tenon
