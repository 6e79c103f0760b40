// Element types and layouts, as PJRT spells them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"

namespace tenon::pjrt {

// Both throw if the other side has no such type.
TenonType ToTenonType(int32_t pjrt_type);
int32_t ToPjrtType(int32_t tenon_type);

// The type's position in a table, which is that of `holder`.
int32_t NumberIn(std::span<const TenonType> types, int32_t tenon_type, const char* holder);

size_t BytesOf(const TenonShape& shape);

// It points into the arguments. `order` may be null.
TenonShape ShapeOf(int32_t pjrt_type, List<int64_t> dims, const MemoryOrder* order);

// Frameworks hold a token as an array of no bools. Any other shape is returned as it is.
TenonShape AsArray(const TenonShape& shape);

// The order's axes from minor to major, or null if there is no order. Throws if it has tiles.
const int64_t* MinorToMajor(const MemoryOrder* order, size_t rank);

std::vector<int64_t> MinorToMajor(const TenonShape& shape);

// The strides of a dense array in the shape's layout.
std::vector<int64_t> ByteStrides(const TenonShape& shape);

struct Layout {
  explicit Layout(const TenonShape& shape);

  std::string text;  // Axes from minor to major, such as "{1,0}".
};

}  // namespace tenon::pjrt
