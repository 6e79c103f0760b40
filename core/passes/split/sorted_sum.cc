// A scatter that sums wide rows, in an order that is the same in each run.
//
// The rows are sorted by the place that they go to, and one thread adds those of a place. So that
// no thread gets too many, the sorted rows are cut into blocks. Those that continue the last place
// of the block before go to a total of their block. The totals are sorted rows again, and fewer.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/ir/scatter_windows.h"
#include "core/passes/scatter_layout.h"
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"
#include "core/target/gpu.h"

namespace tenon {
namespace {

// Three rounds take the fewest steps in all for the sizes that occur, unless blocks would be so
// short that their totals count.
int64_t BlockSize(int64_t rows, const Target& target) {
  constexpr int64_t kLeastBlock = 32;
  const int64_t root = static_cast<int64_t>(std::cbrt(rows)) + 1;
  return std::max<int64_t>(2,
                           std::min(std::max(root, kLeastBlock), gpu::MostStepsOfThread(target)));
}

// Rows in the order of their places, which are row-major positions in the array.
struct SortedRows {
  Tensor places;
  Tensor values;
  Region reducer;
};

class RowAdder {
 public:
  // A row has the `window` along the array's `aligned` axes, and there is at least one other axis.
  RowAdder(Dims dims, Dims aligned, Dims window)
      : dims_(std::move(dims)),
        indexed_(OtherAxes(static_cast<int>(dims_.size()), aligned)),
        window_(std::move(window)) {}

  // A row whose place is outside the array is dropped.
  Tensor Add(Tensor array, const SortedRows& rows) const {
    const int64_t count = rows.places.dims()[0];
    const Dims strides = RowMajorStrides(dims_);
    Tensors starts;
    for (const int64_t axis : indexed_) {
      const Tensor start =
          rows.places / static_cast<double>(strides[axis]) % static_cast<double>(dims_[axis]);
      const Tensor is_inside = Lt(rows.places, static_cast<double>(Product(dims_)));
      starts.push_back(
          Reshape(Select(is_inside, start, SplatLike(start, static_cast<double>(dims_[axis]))),
                  {count, 1}));
    }
    Attributes attrs;
    GatherAxes{Sequence(std::ssize(window_), 1), indexed_, indexed_, 1}.WriteTo(attrs);
    return Emit(Opcode::kScatter,
                {array, Concatenate(starts, 1), Reshape(rows.values, Join({count}, window_))},
                attrs, {rows.reducer})[0];
  }

 private:
  const Dims dims_;
  const Dims indexed_;
  const Dims window_;
};

// Returns the blocks' totals, and moves the rows that went into them to the place `nowhere`.
SortedRows SetTotalsAside(SortedRows& rows, int64_t block_size, int64_t nowhere) {
  Builder& builder = *rows.places.builder;
  const int64_t count = rows.places.dims()[0];
  const Tensor places = Slice(rows.places, {block_size - 1}, {count - 1}, {block_size});
  const Tensor total =
      Iota(builder, {ElementType::kI32, {count}}, 0) / static_cast<double>(block_size) - 1;
  const Tensor continues = Ge(total, 0) & Eq(rows.places, TakeAlongLastAxis(places, Max(total, 0)));
  const ElementType type = rows.values.type();
  const Tensor empty = Splat(builder, {type, {places.dims()[0], rows.values.dims()[1]}}, -0.0);
  const Tensor totals =
      Emit(Opcode::kScatter, {empty, Select(continues, total, SplatLike(total, -1)), rows.values},
           PicksAlongFirstAxis(2), {rows.reducer})[0];
  rows.places =
      Select(continues, SplatLike(rows.places, static_cast<double>(nowhere)), rows.places);
  return {places, totals, MakeReducer(builder, Opcode::kAdd, type)};
}

}  // namespace

Tensor SumSortedRows(const Op& op, const ScatterLayout& layout, const Target& target) {
  const ScatterRows unsorted(layout);
  const Tensor places = unsorted.Places(layout);
  const Tensor order = SortByRuns({places}, {}, unsorted.count(), target);
  SortedRows rows = {TakeAlongLastAxis(places, order),
                     unsorted.Take(unsorted.From(layout.updates()[0]), order), op.regions[0]};

  Dims dims = op.shape().dims;
  Dims aligned = AlignedAxesOfArray(GatherAxes::Of(op), dims, layout.updates()[0].dims());
  // Without an axis that is indexed, no row could be dropped.
  if (aligned.size() == dims.size()) dims.push_back(1);
  const RowAdder adder(dims, aligned, Pick(layout.updates()[0].dims(), layout.AlignedAxes()));
  const int64_t block_size = BlockSize(unsorted.count(), target);
  Tensor array = Reshape(layout.arrays()[0], dims);
  while (rows.places.dims()[0] > block_size) {
    const SortedRows totals = SetTotalsAside(rows, block_size, Product(dims));
    array = adder.Add(array, std::exchange(rows, totals));
  }
  return Reshape(adder.Add(array, rows), op.shape().dims);
}

}  // namespace tenon
