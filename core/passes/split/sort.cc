// Sorts as a series of kernels.
#include <algorithm>
#include <bit>

#include "core/passes/scatter_layout.h"
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"

namespace tenon {
namespace {

// With the widest keys, a run of this length fits in shared memory.
constexpr int64_t kSharedRun = 2048;

// Longer runs take fewer merges, as long as they fit shared memory and there is one for each unit.
int64_t FirstRunLength(Tensor keys, const Target& target) {
  const int64_t entry_bytes = 4 + ByteSize(keys.type());
  const int64_t most = std::min(target.shared_bytes * 3 / 4 / entry_bytes,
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

Tensor RunningSums(Tensor x, const Target& target) {
  const Region sum = MakeReducer(*x.builder, Opcode::kAdd, x.type());
  const Tensor whole = Emit(Opcode::kCumulative, {x}, {{Attr::kDimension, 0}}, {sum})[0];
  return SplitCumulative(*whole.op, {x}, target).value_or(Tensors{whole})[0];
}

// One pass of a radix sort. Both arrays are cut into chunks, each of which is sorted by itself.
// Counts of the digits then tell where its entries go.
Tensor SortByDigit(Tensor order, Tensor digits, int64_t radix, const Target& target) {
  Builder& builder = *order.builder;
  const int64_t chunks = order.dims()[0];
  const auto counter_of = [&](Tensor digit) {
    return Flat(Convert(digit, order.type()) * static_cast<double>(chunks) +
                Iota(builder, order.shape(), 0));
  };
  const Tensor counts =
      Emit(Opcode::kScatter,
           {Splat(builder, {order.type(), {radix * chunks}}, 0), counter_of(digits),
            Flat(SplatLike(order, 1))},
           PicksAlongFirstAxis(1), {MakeReducer(builder, Opcode::kAdd, order.type())})[0];
  const Tensor shifts =
      RunningSums(counts, target) - Flat(RunningSums(Reshape(counts, {radix, chunks}), target));
  const Tensor in_chunk = SortByRuns({digits}, {}, order.dims()[1], target);
  const Tensor places = TakeAlongLastAxis(shifts, counter_of(TakeAlongLastAxis(digits, in_chunk))) +
                        Flat(Iota(builder, order.shape(), 1));
  return Reshape(
      PlaceDistinct(Flat(TakeAlongLastAxis(order, in_chunk)), places, order.shape().elements()),
      order.dims());
}

}  // namespace

Tensor PlaceDistinct(Tensor values, Tensor places, int64_t count) {
  const Shape scalar = {values.type(), {}};
  const Region second =
      MakeRegion(*values.builder, {scalar, scalar}, [](const Tensors& x) { return Tensors{x[1]}; });
  return Emit(Opcode::kScatter,
              {Splat(*values.builder, {values.type(), {count}}, 0), places, values},
              PicksAlongFirstAxis(1), {second})[0];
}

Tensor SortSmallKeys(Tensor keys, int64_t most, const Target& target) {
  // A pass moves about as much as so many merges, and its counts stay this much fewer than the
  // keys.
  constexpr int kMergesPerPass = 4;
  constexpr uint64_t kKeysPerCount = 8;
  const int64_t length = keys.dims()[0];
  const int64_t run = FirstRunLength(keys, target);
  const int64_t chunks = CeilDiv(length, run);
  const int64_t bits = std::bit_width<uint64_t>(most);
  const int64_t passes = CeilDiv(bits, int64_t{std::countr_zero(run / kKeysPerCount)});
  const int64_t merges = std::bit_width<uint64_t>(chunks - 1);
  if (merges < kMergesPerPass * passes || chunks * run > INT32_MAX) {
    return SortByRuns({keys}, {}, length, target);
  }
  const int64_t radix = int64_t{1} << CeilDiv(bits, passes);
  const Tensor padded =
      Pad(keys, Not(Splat(*keys.builder, {keys.type(), {}}, 0)), {0}, {chunks * run - length});
  Tensor order = Reshape(Iota(*keys.builder, {ElementType::kI32, padded.dims()}, 0), {chunks, run});
  for (int64_t pass = 0, unit = 1; pass < passes; ++pass, unit *= radix) {
    const Tensor current = pass == 0 ? padded : TakeAlongLastAxis(padded, Flat(order));
    const Tensor digits = current / static_cast<double>(unit) % static_cast<double>(radix);
    order = SortByDigit(order, Reshape(Convert(digits, ElementType::kU16), order.dims()), radix,
                        target);
  }
  return SliceAxis(Flat(order), 0, 0, length);
}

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
