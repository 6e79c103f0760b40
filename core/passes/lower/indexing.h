// Forms in which gathers and scatters run faster.
#pragma once

#include <optional>

#include "core/ir/tensor.h"

namespace tenon {

// A concatenation that joins the components of indices becomes a choice among them, which fuses
// into its gather or scatter.
std::optional<Tensors> ChooseAmongComponents(const Op& concatenate, const Tensors& pieces);

// A scatter into a transposed array comes before the transpose, if its windows are rows there.
std::optional<Tensors> ScatterBeforeTranspose(const Op& scatter, const Tensors& operands);

}  // namespace tenon
