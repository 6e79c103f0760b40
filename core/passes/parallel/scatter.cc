// Scatters whose updates cannot simply meet in atomic operations.
#include <algorithm>
#include <cmath>

#include "core/ir/reducer.h"
#include "core/passes/parallel/parallel.h"
#include "core/passes/parts.h"
#include "core/passes/scatter_layout.h"
#include "core/passes/totals/rounding.h"

namespace tenon {
namespace {

// Copies may take this share of the updates' elements, or up to so many if the updates have them.
constexpr int64_t kUpdatesPerCopiedElement = 32;
constexpr int64_t kCheapElements = int64_t{1} << 24;
// Fewer copies than this would save only a digit.
constexpr int64_t kLeastCopies = 16;

// One thread applies all the updates of an element, and those may be all that there are.
Tensors ScatterSorted(const Op& op, const ScatterLayout& layout, const Target& target) {
  const Tensor positions = Flat(layout.TargetPositions());
  const int64_t updates = positions.dims()[0];
  const Tensor order = SortByRuns({positions}, {}, updates);
  const int64_t most = target.max_loop_trips > 0 ? CeilDiv(target.max_loop_trips, 2) : updates;
  Tensors results = Each(layout.arrays(), Flat);
  for (int64_t first = 0; first < updates; first += most) {
    const Tensor part = SliceAxis(order, 0, first, std::min(first + most, updates));
    const Tensors picked = Each(Join({positions}, layout.updates()),
                                [&](Tensor x) { return TakeAlongLastAxis(Flat(x), part); });
    results = Emit(Opcode::kScatter, Join(results, picked), PicksAlongFirstAxis(1), op.regions);
  }
  return Each(results, [&](Tensor x) { return Reshape(x, op.shape().dims); });
}

int64_t CountCopies(const Op& op, const ScatterLayout& layout) {
  const int64_t terms = MostScatteredTerms(op.operands, op.attrs);
  if (terms <= kMaxScatteredChain || !IsF32Sum(*op.regions[0]) ||
      std::max(op.shape().rank(), layout.starts().rank()) == kMaxRank) {
    return 1;
  }
  const int64_t updates = layout.updates()[0].shape().elements();
  const int64_t room =
      std::max(updates / kUpdatesPerCopiedElement, std::min(updates, kCheapElements));
  const int64_t copies =
      std::min(static_cast<int64_t>(std::sqrt(terms)), room / op.shape().elements());
  return copies < kLeastCopies ? 1 : copies;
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

}  // namespace

std::optional<Tensors> SplitScatter(const Op& op, const Tensors& operands, const Target& target) {
  if (op.attrs.Bool(Attr::kUniqueIndices)) return std::nullopt;
  const ScatterLayout layout(operands, op.attrs);
  if (op.result_count() > 1) return ScatterSorted(op, layout, target);
  const int64_t copies = CountCopies(op, layout);
  if (copies == 1) return std::nullopt;
  return Tensors{SumInCopies(op, layout, copies)};
}

}  // namespace tenon
