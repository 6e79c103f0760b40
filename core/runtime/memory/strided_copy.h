// Copies between arrays in host memory that are laid out differently.
#pragma once

#include <cstddef>

#include "core/ir/shape.h"

namespace tenon {

// The byte strides of a dense array in the shape's layout.
Dims ByteStrides(const Shape& shape);

// Whether the strides place every element where ByteStrides does.
bool IsDense(const Shape& shape, const Dims& byte_strides);

// Strides are in bytes, of any sign. Neither array needs to be aligned.
void CopyStrided(const Shape& shape, const std::byte* source, const Dims& source_strides,
                 std::byte* destination, const Dims& destination_strides);

}  // namespace tenon
