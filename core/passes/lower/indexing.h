// Forms in which gathers, scatters and updates run faster.
#pragma once

#include <optional>

#include "core/ir/tensor.h"

namespace tenon {

// A concatenation that joins the components of indices becomes a choice among them, which fuses
// into its gather or scatter.
std::optional<Tensors> ChooseAmongComponents(const Op& concatenate, const Tensors& pieces);

// A scatter into a transposed array comes before the transpose, if its windows are rows there.
std::optional<Tensors> ScatterBeforeTranspose(const Op& scatter, const Tensors& operands);

// For an update of most of an array that is computed from that array, as a stencil's is. In place,
// it would be stored and then copied. This makes a new array in one pass instead.
std::optional<Tensors> UpdateOutOfPlace(const Op& update, const Tensors& operands);

}  // namespace tenon
