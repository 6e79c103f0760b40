// Sorts as a series of kernels, and the scatters that need one.
#include <algorithm>

#include "core/passes/parallel/parallel.h"
#include "core/passes/parts.h"

namespace tenon {
namespace {

// With the widest keys, a run of this length fits in shared memory.
constexpr int64_t kSharedRun = 2048;

// The least few of a row are among the least few of its chunks.
Tensor FindLeastKeys(Tensor keys, int64_t wanted) {
  Builder& builder = *keys.builder;
  const int64_t last = keys.rank() - 1;
  const int64_t chunks = CeilDiv(keys.dims().back(), kSharedRun);
  Dims high(keys.rank(), 0);
  high.back() = chunks * kSharedRun - keys.dims().back();
  const Tensor padded =
      Pad(keys, Not(Splat(builder, {keys.type(), {}}, 0)), Dims(keys.rank(), 0), high);
  const Tensor in_chunks = SortByRuns({SplitAxis(padded, last, chunks)}, {}, wanted);
  Dims dims = keys.dims();
  dims.back() = chunks * wanted;
  const Tensor candidates =
      Reshape(in_chunks + Iota(builder, in_chunks.shape(), last) * kSharedRun, dims);
  return TakeAlongLastAxis(candidates,
                           SortByRuns({TakeAlongLastAxis(padded, candidates)}, {}, wanted));
}

// For each element of the updates, its row-major position in the operand, or one past the end.
Tensor TargetPositions(const Op& op, Tensor starts, ElementType type) {
  Builder& builder = *starts.builder;
  const auto ints = [&](Attr key) -> const Dims& { return op.attrs.Ints(key); };
  const Dims& dims = op.shape().dims;
  const Dims& update_dims = op.operands.back().dims();
  const Dims window_axes = OtherAxes(
      op.shape().rank(), Join(ints(Attr::kCollapsedSliceDims), ints(Attr::kOperandBatchingDims)));
  Dims window(dims.size(), 1);
  for (size_t i = 0; i < window_axes.size(); ++i)
    window[window_axes[i]] = update_dims[ints(Attr::kOffsetDims)[i]];
  Attributes attrs = op.attrs;
  attrs.Set(Attr::kSliceSizes, window);
  const Tensor positions = Reshape(Iota(builder, {type, {op.shape().elements()}}, 0), dims);
  const Tensor clamped = Emit(Opcode::kGather, {positions, starts}, attrs)[0];

  const int64_t vector_axis = op.attrs.Int(Attr::kIndexVectorDim);
  if (vector_axis == starts.rank()) starts = Reshape(starts, Join(starts.dims(), {1}));
  const Dims batch_axes = OtherAxes(clamped.rank(), ints(Attr::kOffsetDims));
  Tensor applies = Splat(builder, {ElementType::kBool, Pick(update_dims, batch_axes)}, 1);
  for (int64_t i = 0; i < std::ssize(ints(Attr::kStartIndexMap)); ++i) {
    const int64_t axis = ints(Attr::kStartIndexMap)[i];
    const Tensor start = Convert(Reshape(SliceAxis(starts, vector_axis, i, i + 1), applies.dims()),
                                 ElementType::kU64);
    applies = applies & Le(start, static_cast<double>(dims[axis] - window[axis]));
  }
  return Select(Broadcast(applies, update_dims, batch_axes), clamped,
                SplatLike(clamped, static_cast<double>(op.shape().elements())));
}

}  // namespace

Tensor SortByRuns(const Tensors& keys, const std::vector<Region>& comparator, int64_t wanted) {
  const Dims& dims = keys[0].dims();
  const int64_t last = keys[0].rank() - 1;
  if (comparator.empty() && dims.back() > kSharedRun && 4 * wanted <= kSharedRun &&
      last + 1 < kMaxRank) {
    return FindLeastKeys(keys[0], wanted);
  }
  Tensors operands = keys;
  operands.insert(operands.begin(), Iota(*keys[0].builder, {ElementType::kI32, dims}, last));
  for (int64_t sorted = 1, run = kSharedRun; sorted < dims.back(); sorted = run, run *= 2) {
    operands[0] = Emit(Opcode::kSortRuns, operands,
                       {{Attr::kRunLength, run}, {Attr::kSortedLength, sorted}}, comparator)[0];
  }
  return SliceAxis(operands[0], last, 0, wanted);
}

std::optional<Tensors> SortScatter(const Op& op, const Tensors& operands, const Target& target) {
  const int count = op.result_count();
  if (count == 1 || op.attrs.Bool(Attr::kUniqueIndices)) return std::nullopt;
  const int64_t size = op.shape().elements();
  const auto flat = [](Tensor x) { return Reshape(x, {x.shape().elements()}); };
  const Tensor positions = flat(TargetPositions(
      op, operands[count], size < INT32_MAX ? ElementType::kU32 : ElementType::kU64));
  const Tensor order = SortByRuns({positions}, {}, positions.dims()[0]);
  Tensors results;
  for (int i = 0; i < count; ++i) results.push_back(flat(operands[i]));
  // One thread applies all the updates of an element, and those may be all that there are.
  const int64_t updates = positions.dims()[0];
  const int64_t most = target.max_loop_trips > 0 ? CeilDiv(target.max_loop_trips, 2) : updates;
  for (int64_t first = 0; first < updates; first += most) {
    const Tensor part = SliceAxis(order, 0, first, std::min(first + most, updates));
    results.push_back(TakeAlongLastAxis(positions, part));
    for (int i = 0; i < count; ++i)
      results.push_back(TakeAlongLastAxis(flat(operands[count + 1 + i]), part));
    results = Emit(Opcode::kScatter, results,
                   {{Attr::kCollapsedSliceDims, Dims{0}},
                    {Attr::kStartIndexMap, Dims{0}},
                    {Attr::kIndexVectorDim, 1}},
                   op.regions);
  }
  for (Tensor& result : results) result = Reshape(result, op.shape().dims);
  return results;
}

}  // namespace tenon
