// Cutting a long axis into equal parts.
#pragma once

#include <functional>
#include <optional>

#include "core/ir/tensor.h"

namespace tenon {

template <typename Function>
Tensors Each(Tensors tensors, const Function& function) {
  for (Tensor& tensor : tensors) tensor = function(tensor);
  return tensors;
}

// Up to `most`, and a divisor of `length` if one is near.
int64_t PartsOf(int64_t length, int64_t most);
// Makes an axis two: the part, and the place in it. Elements past the last whole part are left out.
Tensor SplitAxis(Tensor x, int64_t axis, int64_t parts);
// Makes axes one, in ascending order, where the last of them was.
Tensor MergeAxes(Tensor x, Dims axes);
int64_t MergedAxis(const Dims& axes);
// Where axes lie after such a split. The one that was split becomes the place in the part.
Dims AfterSplit(Dims axes, int64_t split_axis);

// A reduce op in two levels, with up to `most` parts in the first. Every part starts from the
// initial values, and the region must be elementwise. `split_further` may replace the second.
using Splitter = std::function<std::optional<Tensors>(const Op& op)>;
Tensors ReduceInParts(const Tensors& operands, const Region& region, const Dims& axes, int64_t most,
                      const Splitter& split_further = nullptr);

}  // namespace tenon
