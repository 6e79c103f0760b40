// Scatters whose updates cannot simply meet in atomic operations.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/ir/reducer.h"
#include "core/passes/scatter_layout.h"
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"
#include "core/target/accuracy.h"
#include "core/target/choice.h"
#include "core/target/gpu.h"

namespace tenon {
namespace {

// Copies may take this share of the updates' elements, or up to so many if the updates have them.
constexpr int64_t kUpdatesPerCopiedElement = 32;
constexpr int64_t kCheapElements = int64_t{1} << 24;
// Shorter blocks would have more samples to sort and search than their digits are worth.
constexpr int64_t kLeastSampledBlock = 1021;

// One thread applies all the updates of an element, and those may be all that there are.
Tensors ScatterSorted(const Op& op, const ScatterLayout& layout, const Target& target) {
  const Tensor positions = Flat(layout.TargetPositions());
  const int64_t updates = positions.dims()[0];
  const Tensor order = SortByRuns({positions}, {}, updates, target);
  const int64_t most = gpu::MostStepsOfThread(target);
  Tensors results = Each(layout.arrays(), Flat);
  for (int64_t first = 0; first < updates; first += most) {
    const Tensor part = SliceAxis(order, 0, first, std::min(first + most, updates));
    const Tensors picked = Each(Join({positions}, layout.updates()),
                                [&](Tensor x) { return TakeAlongLastAxis(Flat(x), part); });
    results = Emit(Opcode::kScatter, Join(results, picked), PicksAlongFirstAxis(1), op.regions);
  }
  return Each(results, [&](Tensor x) { return Reshape(x, op.shape().dims); });
}

// One, if there is no room for enough to keep the chains short.
int64_t CountCopies(const Op& op, const ScatterLayout& layout, int64_t terms) {
  if (std::max(op.shape().rank(), layout.starts().rank()) == kMaxRank) return 1;
  const int64_t updates = layout.updates()[0].shape().elements();
  const int64_t room =
      std::max(updates / kUpdatesPerCopiedElement, std::min(updates, kCheapElements));
  const auto best = static_cast<int64_t>(std::sqrt(terms));
  const int64_t copies = std::min(best, room / op.shape().elements());
  return copies == best || copies * kMaxScatteredChain >= terms ? copies : 1;
}

// Puts the number of a copy before each start. Consecutive windows share a copy.
Tensor StartsInCopies(Tensor starts, int64_t vector_axis, int64_t copies) {
  if (BitWidth(starts.type()) < 32) starts = Convert(starts, ElementType::kI32);
  if (vector_axis == starts.rank()) starts = Reshape(starts, Join(starts.dims(), {1}));
  Dims dims = starts.dims();
  dims[vector_axis] = 1;
  const int64_t run = CeilDiv(Product(dims), copies);
  const Tensor copy = Flat(Iota(*starts.builder, {starts.type(), {copies, run}}, 0));
  return Concatenate({Reshape(SliceAxis(copy, 0, 0, Product(dims)), dims), starts}, vector_axis);
}

// Sums into copies of the array, and then adds those. That keeps each chain short, and threads
// from queueing at one element.
Tensor SumInCopies(const Op& op, const ScatterLayout& layout, int64_t copies) {
  const Tensor array = layout.arrays()[0];
  Attributes attrs = op.attrs;
  for (const Attr key : {Attr::kCollapsedSliceDims, Attr::kStartIndexMap}) {
    attrs.Set(key, Join({0}, AfterSplit(op.attrs.Ints(key), 0)));
  }
  attrs.Set(Attr::kOperandBatchingDims, AfterSplit(op.attrs.Ints(Attr::kOperandBatchingDims), 0));
  const Tensor empty = Splat(*array.builder, {array.type(), Join({copies}, array.dims())}, -0.0);
  const Tensor starts =
      StartsInCopies(layout.starts(), op.attrs.Int(Attr::kIndexVectorDim), copies);
  const Tensor sums =
      Emit(Opcode::kScatter, {empty, starts, layout.updates()[0]}, attrs, op.regions)[0];
  return array + Reduce(sums, Opcode::kAdd, {0});
}

// For each key, the index of the last in `sorted` that is no greater, or else 0.
Tensor FindLastNoGreater(Tensor sorted, Tensor keys) {
  const int64_t count = sorted.dims()[0];
  Tensor found = Splat(*keys.builder, {ElementType::kI32, keys.dims()}, 0);
  for (uint64_t step = std::bit_floor<uint64_t>(count - 1); step > 0; step /= 2) {
    const Tensor further = Min(found + static_cast<double>(step), static_cast<double>(count - 1));
    found = Select(Le(TakeAlongLastAxis(sorted, further), keys), further, found);
  }
  return found;
}

// The first row of each block of updates is a sample.
struct Samples {
  Tensor rows;     // Their numbers, in the order of the places that they go to.
  Tensor leaders;  // For each row, the last sample up to it that goes to its place, or -1.
};

Samples TakeSamples(Tensor places, int64_t array_size, int64_t block_size, const Target& target) {
  const int64_t count = places.dims()[0];
  const int64_t blocks = CeilDiv(count, block_size);
  const ElementType type = array_size < UINT32_MAX / blocks ? ElementType::kU32 : ElementType::kU64;
  const Tensor block = Iota(*places.builder, {type, {count}}, 0) / static_cast<double>(block_size);
  const Tensor keys = Convert(places, type) * static_cast<double>(blocks) + block;
  const Tensor sampled = Slice(keys, {0}, {count}, {block_size});
  const Tensor order = SortByRuns({sampled}, {}, blocks, target);
  const Tensor sorted = TakeAlongLastAxis(sampled, order);
  const Tensor nearest = FindLastNoGreater(sorted, keys);
  const Tensor is_same_place = Le(keys - TakeAlongLastAxis(sorted, nearest), block);
  return {Convert(order, ElementType::kI64) * static_cast<double>(block_size),
          Select(is_same_place, nearest, SplatLike(nearest, -1))};
}

// Each sample has a total, which collects the rows that it leads and then goes to the array. The
// more terms an element gets, the more samples it has, so no chain is much longer than a block.
Tensor SumThroughSamples(const Op& op, const ScatterLayout& layout, int64_t terms,
                         const Target& target) {
  const Tensor array = layout.arrays()[0];
  Builder& builder = *array.builder;
  const ScatterRows rows(layout);
  const Tensor positions = layout.TargetPositions();
  const Samples samples =
      TakeSamples(rows.Places(layout), array.shape().elements(),
                  std::max(ScatteredBlockSize(terms), kLeastSampledBlock), target);
  const Tensor updates = rows.From(layout.updates()[0]);
  const Tensor empty = Splat(builder, {array.type(), {samples.rows.dims()[0], rows.width()}}, -0.0);
  const Tensor totals = Emit(Opcode::kScatter, {empty, samples.leaders, updates},
                             PicksAlongFirstAxis(2), op.regions)[0];

  const double no_change = SimpleReducer(*op.regions[0]) == Opcode::kAdd ? -0.0 : 0.0;
  const Tensor is_led = Broadcast(Ge(samples.leaders, 0), updates.dims(), {0});
  const Tensor others = rows.ToUpdates(Select(is_led, SplatLike(updates, no_change), updates));
  const Tensor rest =
      Emit(Opcode::kScatter, {array, layout.starts(), others}, op.attrs, op.regions)[0];

  const Tensor targets = rows.Take(rows.From(positions), samples.rows);
  const Tensor sums =
      Emit(Opcode::kScatter, {Flat(rest), Flat(targets), Flat(totals)}, PicksAlongFirstAxis(1),
           {MakeReducer(builder, Opcode::kAdd, array.type())})[0];
  return Reshape(sums, array.dims());
}

}  // namespace

std::optional<Tensors> SplitScatter(const Op& op, const Tensors& operands, const Target& target) {
  if (op.attrs.Bool(Attr::kUniqueIndices)) return std::nullopt;
  const ScatterLayout layout(operands, op.attrs);
  if (op.result_count() > 1) return ScatterSorted(op, layout, target);
  if (gpu::SumsWideRows(op)) return Tensors{SumSortedRows(op, layout, target)};
  if (!IsLongScatteredSum(op)) return std::nullopt;
  const int64_t terms = ReductionSize(op);
  const int64_t copies = CountCopies(op, layout, terms);
  return Tensors{copies > 1 ? SumInCopies(op, layout, copies)
                            : SumThroughSamples(op, layout, terms, target)};
}

}  // namespace tenon
