// Whether ops and regions compute the same, whatever their locations.
#pragma once

#include <cstddef>

#include "core/ir/graph.h"

namespace tenon {

// Operands count as equal if they have the same ids.
bool SameOp(const Op& a, const Op& b);
bool SameRegion(const Region& a, const Region& b);

// Equal for those that are the same.
size_t HashOf(const Op& op);
size_t HashOf(const Graph& region);

}  // namespace tenon
