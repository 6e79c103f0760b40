#include "core/ir/shape.h"

#include <algorithm>
#include <bitset>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tenon {

std::string ToString(const Shape& shape) {
  if (shape.type == ElementType::kToken) return TypeName(shape.type);
  std::string text = "tensor<";
  for (const int64_t size : shape.dims) {
    absl::StrAppend(&text, size == kDynamicSize ? "?" : absl::StrCat(size), "x");
  }
  absl::StrAppend(&text, TypeName(shape.type), ">");
  return text;
}

std::string ToString(const Dims& dims) { return absl::StrCat("[", absl::StrJoin(dims, ", "), "]"); }

Dims RowMajorStrides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * dims[i - 1];
  return strides;
}

Dims Sequence(int64_t count, int64_t first) {
  Dims values(std::max<int64_t>(count, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

Dims Pick(const Dims& values, const Dims& positions) {
  Dims picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

Dims OtherAxes(int rank, const Dims& axes) {
  Dims others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!Contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

Dims InversePermutation(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

bool AreDistinctAxes(const Dims& axes, int rank) {
  std::bitset<kMaxRank> seen;
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::min(rank, kMaxRank) || seen[axis]) return false;
    seen[axis] = true;
  }
  return true;
}

std::optional<int64_t> AxisAfterReshape(const Dims& from, int64_t axis, const Dims& to) {
  const int64_t stride = RowMajorStrides(from)[axis];
  const Dims strides = RowMajorStrides(to);
  for (int64_t i = 0; i < std::ssize(to); ++i) {
    if (strides[i] == stride && to[i] == from[axis]) return i;
  }
  return std::nullopt;
}

bool Contains(const Dims& values, int64_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

}  // namespace tenon
