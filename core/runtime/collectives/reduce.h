// Elementwise reductions of arrays in host memory.
#pragma once

#include <cstddef>
#include <span>

#include "c_api/tenon_collectives.h"
#include "core/ir/element_type.h"

namespace tenon {

// Combines `count` elements of two or more sources, in their order, and writes the outcome to every
// destination. Floats of 16 bits are rounded once, at the end. A destination may be a source.
void ReduceArrays(ElementType type, TenonReduction reduction,
                  std::span<const std::byte* const> sources,
                  std::span<std::byte* const> destinations, size_t count);

}  // namespace tenon
