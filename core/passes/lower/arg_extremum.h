#pragma once

#include <optional>

#include "core/ir/tensor.h"

namespace tenon {

// If the reduce op is an argmax or an argmin, finds the extremum and then its first position. Those
// two reductions commute, so they run in whole vectors and in parts.
std::optional<Tensors> FindExtremumFirst(const Op& reduce, const Tensors& operands);

}  // namespace tenon
