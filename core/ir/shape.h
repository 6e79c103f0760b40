// The type of an array: element type, dimensions and layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/base/small_vector.h"
#include "core/ir/element_type.h"

namespace tenon {

// Sizes, axis numbers, strides and the like.
using Dims = SmallVector<int64_t>;

// A size that is known only once the program is specialised to its arguments.
inline constexpr int64_t kDynamicSize = -1;
inline constexpr int kMaxRank = 64;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

struct Shape {
  ElementType type = ElementType::kInvalid;
  Dims dims;
  // Axes from the fastest varying in memory to the slowest. Empty means row-major, as every value
  // inside a graph is: only a program's signature carries other layouts.
  Dims minor_to_major = {};

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t elements() const { return Product(dims); }
  int64_t bytes() const { return elements() * ByteSize(type); }
  Shape WithType(ElementType other) const { return {other, dims, minor_to_major}; }

  bool operator==(const Shape&) const = default;
};

using Shapes = SmallVector<Shape>;

// "tensor<2x3xf32>" or "!stablehlo.token".
std::string ToString(const Shape& shape);
std::string ToString(const Dims& dims);  // "[2, 3]"

Dims RowMajorStrides(const Dims& dims);                // In elements.
Dims Sequence(int64_t count, int64_t first = 0);       // first, first + 1...
Dims Pick(const Dims& values, const Dims& positions);  // values[positions[i]]
Dims OtherAxes(int rank, const Dims& axes);            // Those not in `axes`, ascending.
Dims InversePermutation(const Dims& permutation);
inline Dims Reversed(const Dims& values) { return {values.rbegin(), values.rend()}; }
bool AreDistinctAxes(const Dims& axes, int rank);
// The axis of `to` that has the same elements as this one of `from`, which has more than one.
std::optional<int64_t> AxisAfterReshape(const Dims& from, int64_t axis, const Dims& to);
bool Contains(const Dims& values, int64_t value);

template <typename T = int64_t>
SmallVector<T> Join(SmallVector<T> front, const SmallVector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}
// `Allocator` keeps this one out of a call that names its type and gives two lists in braces.
template <typename T, typename Allocator>
std::vector<T> Join(std::vector<T, Allocator> front, const std::vector<T, Allocator>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace tenon
