// A counted loop that carries nothing but its results, as lax.map does, has independent trips.
#pragma once

#include <optional>
#include <vector>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// If the loop is one, and is worth sharing among threads, builds it as a loop over runs of trips.
// `is_needed` says which of the results that it changes have a use.
std::optional<Tensors> ShareMap(const Op& loop, const Tensors& initial,
                                const std::vector<bool>& is_needed, const Target& target);

}  // namespace tenon
