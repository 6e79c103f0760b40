#include "core/passes/split/parts.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/passes/expand/expansions.h"

namespace tenon {

int64_t PartsOf(int64_t length, int64_t most) {
  most = std::min(length, most);
  int64_t parts = most;
  while (length % parts != 0 && 2 * parts > most) --parts;
  return length % parts == 0 ? parts : most;
}

Tensor SplitAxis(Tensor x, int64_t axis, int64_t parts) {
  Dims dims = x.dims();
  dims[axis] /= parts;
  const Tensor covered = SliceAxis(x, axis, 0, dims[axis] * parts);
  dims.insert(dims.begin() + axis, parts);
  return Reshape(covered, dims);
}

int64_t MergedAxis(const Dims& axes) { return std::ranges::max(axes) + 1 - std::ssize(axes); }

Tensor MergeAxes(Tensor x, Dims axes) {
  std::ranges::sort(axes);
  Dims order = OtherAxes(x.rank(), axes);
  const int64_t place = MergedAxis(axes);
  Dims dims = Pick(x.dims(), order);
  dims.insert(dims.begin() + place, Product(Pick(x.dims(), axes)));
  order.insert(order.begin() + place, axes.begin(), axes.end());
  return Reshape(Transpose(x, order), dims);
}

Dims AfterSplit(Dims axes, int64_t split_axis) {
  for (int64_t& axis : axes) axis += axis >= split_axis ? 1 : 0;
  return axes;
}

Tensors ReduceInParts(const Tensors& operands, const Region& region, const Dims& axes, int64_t most,
                      const Splitter& split_further) {
  const size_t count = operands.size() / 2;
  const auto reduce = [&](const Dims& along, const auto& array) {
    Tensors arguments = operands;
    for (size_t i = 0; i < count; ++i) arguments[i] = array(i);
    return Emit(Opcode::kReduce, arguments, {{Attr::kDimensions, along}}, {region});
  };
  const Dims& dims = operands[0].dims();
  const int64_t axis = *std::ranges::max_element(axes, {}, [&](int64_t a) { return dims[a]; });
  // No one axis may be long enough, and a reducer that need not commute must see its terms in
  // order.
  if (most > 1 && axes.size() > 1 && (4 * dims[axis] < most || !SimpleReducer(*region))) {
    Tensors merged = operands;
    for (size_t i = 0; i < count; ++i) merged[i] = MergeAxes(operands[i], axes);
    return ReduceInParts(merged, region, {MergedAxis(axes)}, most, split_further);
  }
  const int64_t parts = PartsOf(dims[axis], most);
  if (parts == 1 || operands[0].rank() == kMaxRank)
    return reduce(axes, [&](size_t i) { return operands[i]; });

  const Tensors partial =
      reduce(AfterSplit(axes, axis), [&](size_t i) { return SplitAxis(operands[i], axis, parts); });
  const int64_t part_axis = axis - std::ranges::count_if(axes, [&](int64_t a) { return a < axis; });
  Tensors totals = reduce({part_axis}, [&](size_t i) { return partial[i]; });
  if (split_further) totals = split_further(*totals[0].op).value_or(totals);
  const int64_t covered = dims[axis] / parts * parts;
  if (covered == dims[axis]) return totals;
  const Tensors rest =
      reduce(axes, [&](size_t i) { return SliceAxis(operands[i], axis, covered, dims[axis]); });
  return ApplyToElements(*region, Join(totals, rest));
}

}  // namespace tenon
