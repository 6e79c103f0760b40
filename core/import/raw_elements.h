// Brings the bytes of a constant to the form that a Literal stores.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/ir/shape.h"

namespace tenon::source {

using Bytes = std::vector<std::byte>;

// An element narrower than a byte has one to itself, whose other bits must be 0.
void ClearSpareBits(ElementType type, Bytes& bytes);

// From MLIR's raw form. Nothing unless it holds every element, or one that stands for all.
std::optional<Bytes> Unpack(const Shape& shape, Bytes raw);

}  // namespace tenon::source
