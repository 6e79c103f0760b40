// Gives a product its operands in the type that a GPU's matrix units take.
#pragma once

#include <optional>

#include "core/base/status.h"
#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// Whether the op is a conversion that keeps every value.
bool OnlyWidens(const Op& op);

// The totals of the product on these operands, as f32 or i32. Nothing if no unit holds them
// exactly.
std::optional<Tensor> ProductOfNarrowFactors(const Op& product, const Tensors& operands,
                                             const Target& target);

// Does so for each product that is large enough.
absl::StatusOr<Region> NarrowFactors(const Graph& graph, const Target& target);

}  // namespace tenon
