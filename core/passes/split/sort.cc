// Sorts as a series of kernels.
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"
#include "core/target/gpu.h"

namespace tenon {
namespace {

// With the widest keys, a run of this length fits in shared memory.
constexpr int64_t kSharedRun = 2048;

// Longer runs take fewer merges, as long as they fit shared memory and there is one for each unit.
int64_t FirstRunLength(Tensor keys, const Target& target) {
  const int64_t entry_bytes = 4 + ByteSize(keys.type());
  const int64_t most = std::min(gpu::RowSharedBytes(target) / entry_bytes,
                                keys.shape().elements() / target.parallel_units);
  int64_t run = kSharedRun;
  while (2 * run <= most) run *= 2;
  return run;
}

// The least few of a row are among the least few of its chunks.
Tensor FindLeastKeys(Tensor keys, int64_t wanted, const Target& target) {
  Builder& builder = *keys.builder;
  const int64_t last = keys.rank() - 1;
  const int64_t chunks = CeilDiv(keys.dims().back(), kSharedRun);
  Dims high(keys.rank(), 0);
  high.back() = chunks * kSharedRun - keys.dims().back();
  const Tensor padded =
      Pad(keys, Not(Splat(builder, {keys.type(), {}}, 0)), Dims(keys.rank(), 0), high);
  const Tensor in_chunks = SortByRuns({SplitAxis(padded, last, chunks)}, {}, wanted, target);
  Dims dims = keys.dims();
  dims.back() = chunks * wanted;
  const Tensor candidates =
      Reshape(in_chunks + Iota(builder, in_chunks.shape(), last) * kSharedRun, dims);
  return TakeAlongLastAxis(candidates,
                           SortByRuns({TakeAlongLastAxis(padded, candidates)}, {}, wanted, target));
}

}  // namespace

Tensor SortByRuns(const Tensors& keys, const std::vector<Region>& comparator, int64_t wanted,
                  const Target& target) {
  const Dims& dims = keys[0].dims();
  const int64_t last = keys[0].rank() - 1;
  if (comparator.empty() && dims.back() > kSharedRun && 4 * wanted <= kSharedRun &&
      last + 1 < kMaxRank) {
    return FindLeastKeys(keys[0], wanted, target);
  }
  Tensors operands = Join({Iota(*keys[0].builder, {ElementType::kI32, dims}, last)}, keys);
  int64_t run = comparator.empty() ? FirstRunLength(keys[0], target) : kSharedRun;
  for (int64_t sorted = 1; sorted < dims.back(); sorted = run, run *= 2) {
    Attributes attrs = {{Attr::kRunLength, run}, {Attr::kSortedLength, sorted}};
    if (sorted == 1 && run >= dims.back()) attrs.Set(Attr::kK, wanted);
    operands[0] = Emit(Opcode::kSortRuns, operands, attrs, comparator)[0];
  }
  return SliceAxis(operands[0], last, 0, wanted);
}

}  // namespace tenon
