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

// Rows in the order of their places.
struct SortedRows {
  Tensor places;
  Tensor values;
  Region reducer;
};

// Where the rows lie in an array. A row has the `window` along the `aligned` axes. Its place counts
// along the `indexed` ones, of which there is at least one, and any number past the last is
// dropped.
struct Places {
  Places(Dims dims, Dims aligned, Dims window)
      : dims(std::move(dims)),
        aligned(std::move(aligned)),
        window(std::move(window)),
        indexed(OtherAxes(static_cast<int>(this->dims.size()), this->aligned)) {}

  int64_t count() const { return Product(Pick(dims, indexed)); }

  // From row-major positions in the array.
  Tensor At(Tensor positions) const {
    const Dims strides = RowMajorStrides(dims);
    Tensor place = SplatLike(positions, 0);
    for (const int64_t axis : indexed) {
      const auto size = static_cast<double>(dims[axis]);
      place = place * size + positions / static_cast<double>(strides[axis]) % size;
    }
    return Select(Lt(positions, static_cast<double>(Product(dims))), place,
                  SplatLike(place, static_cast<double>(count())));
  }

  Tensor Add(Tensor array, const SortedRows& rows) const {
    const int64_t length = rows.places.dims()[0];
    const Dims strides = RowMajorStrides(Pick(dims, indexed));
    Tensors starts;
    for (size_t i = 0; i < indexed.size(); ++i) {
      const Tensor start = rows.places / static_cast<double>(strides[i]);
      starts.push_back(
          Reshape(i == 0 ? start : start % static_cast<double>(dims[indexed[i]]), {length, 1}));
    }
    Attributes attrs;
    GatherAxes{Sequence(std::ssize(window), 1), indexed, indexed, 1}.WriteTo(attrs);
    return Emit(Opcode::kScatter,
                {array, Concatenate(starts, 1), Reshape(rows.values, Join({length}, window))},
                attrs, {rows.reducer})[0];
  }

  Dims dims;
  Dims aligned;
  Dims window;
  Dims indexed;
};

struct Blocks {
  Blocks(Tensor sorted, int64_t size)
      : places(Slice(sorted, {size - 1}, {sorted.dims()[0] - 1}, {size})),
        totals(Iota(*sorted.builder, {ElementType::kI32, sorted.dims()}, 0) /
                   static_cast<double>(size) -
               1),
        continues(Ge(totals, 0) & Eq(sorted, TakeAlongLastAxis(places, Max(totals, 0)))) {}

  int64_t count() const { return places.dims()[0]; }

  Tensor places;     // For each total. The first block has none.
  Tensor totals;     // For each row, the number of its block's total,
  Tensor continues;  // and whether it goes there.
};

SortedRows TotalsOf(const Blocks& blocks, Tensor values) {
  return {blocks.places, values, MakeReducer(*values.builder, Opcode::kAdd, values.type())};
}

// Adds in place, at a cost that follows the number of rows.
Tensor AddInRounds(Tensor array, const Places& places, SortedRows rows, int64_t block_size) {
  while (rows.places.dims()[0] > block_size) {
    const Blocks blocks(rows.places, block_size);
    const Tensor empty =
        Splat(*array.builder, {array.type(), {blocks.count(), rows.values.dims()[1]}}, -0.0);
    const Tensor aside = Select(blocks.continues, blocks.totals, SplatLike(blocks.totals, -1));
    const Tensor totals = Emit(Opcode::kScatter, {empty, aside, rows.values},
                               PicksAlongFirstAxis(2), {rows.reducer})[0];
    const Tensor nowhere = SplatLike(rows.places, static_cast<double>(places.count()));
    rows.places = Select(blocks.continues, nowhere, rows.places);
    array = places.Add(array, std::exchange(rows, TotalsOf(blocks, totals)));
  }
  return places.Add(array, rows);
}

// For each of `count` keys, where its run starts.
Tensor FindRuns(Tensor keys, int64_t count) {
  Builder& builder = *keys.builder;
  const Tensor none = Splat(builder, {keys.type(), {}}, -1);
  const Tensor is_first = Ne(keys, Pad(keys, none, {1}, {-1}));
  return PlaceDistinct(Iota(builder, keys.shape(), 0), Select(is_first, keys, SplatLike(keys, -1)),
                       count);
}

// Returns the sum of each of `count` places. The first round takes one kernel, which writes each
// place and each block's total once, and so needs no array that has been cleared.
Tensor SumForEachPlace(int64_t count, const SortedRows& rows, int64_t block_size) {
  const Blocks blocks(rows.places, block_size);
  const Dims dims = {count + blocks.count(), rows.values.dims()[1]};
  const Tensor place = Convert(rows.places, ElementType::kI32);
  const Tensor keys =
      Select(blocks.continues, blocks.totals + static_cast<double>(count),
             Select(Lt(place, static_cast<double>(count)), place, SplatLike(place, -1)));
  const Tensor sums =
      Emit(Opcode::kSumRuns, {rows.values, keys, FindRuns(keys, dims[0])}, {}, {rows.reducer})[0];
  // What is dropped now lands past the places, in a total that has been read.
  const Tensor finished =
      AddInRounds(sums, Places(dims, {1}, {dims[1]}),
                  TotalsOf(blocks, SliceAxis(sums, 0, count, dims[0])), block_size);
  return SliceAxis(finished, 0, 0, count);
}

}  // namespace

Tensor SumSortedRows(const Op& op, const ScatterLayout& layout, const Target& target) {
  const Dims& updates = layout.updates()[0].dims();
  Dims dims = op.shape().dims;
  const Dims aligned = AlignedAxesOfArray(GatherAxes::Of(op), dims, updates);
  if (aligned.size() == dims.size()) dims.push_back(1);
  const Places places(dims, aligned, Pick(updates, layout.AlignedAxes()));

  const ScatterRows unsorted(layout);
  const Tensor keys = places.At(unsorted.Places(layout));
  const Tensor order = SortSmallKeys(keys, places.count(), target);
  const SortedRows rows = {TakeAlongLastAxis(keys, order),
                           unsorted.Take(unsorted.From(layout.updates()[0]), order), op.regions[0]};

  const int64_t block_size = BlockSize(unsorted.count(), target);
  const Tensor array = Reshape(layout.arrays()[0], dims);
  const bool covers_array =
      places.count() <= unsorted.count() && places.window == Pick(dims, aligned);
  if (!covers_array || unsorted.count() <= block_size || unsorted.count() > INT32_MAX / 2) {
    return Reshape(AddInRounds(array, places, rows, block_size), op.shape().dims);
  }
  const Dims axes = Join(places.indexed, aligned);
  const Tensor sums = Reshape(SumForEachPlace(places.count(), rows, block_size), Pick(dims, axes));
  return Reshape(array + Transpose(sums, InversePermutation(axes)), op.shape().dims);
}

}  // namespace tenon
