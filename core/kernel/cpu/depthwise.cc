// A convolution in which each feature of the result comes from the same one of the input. Vectors
// run along the features. A few neighbouring pixels of a row are computed together, so that they
// share the loads of their weights and of their overlapping windows.
#include <algorithm>

#include "core/ir/ops/views.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/reduction.h"
#include "core/kernel/emit/totals.h"

namespace tenon::cpu {
namespace {

// Their totals hide the latency of a multiply-add, and leave registers for the weights.
constexpr int kMostPixels = 8;
constexpr int64_t kMaxUnrolledEpilogueOps = 24;

int PixelsAtOnce(int64_t width) {
  return static_cast<int>(CeilDiv(width, CeilDiv(width, kMostPixels)));
}

// Which of the reduced loops runs along a row of the window.
size_t LoopAlongRow(Nest& nest) {
  const int64_t axis = ConvAxes::Of(*nest.hero).input.back();
  const Loops& loops = nest.evaluator.LoopsFor(*nest.hero);
  const auto reduced = std::span(loops).subspan(nest.hero->shape().rank());
  const auto is_along_row = [&](const Loop& loop) {
    return loop.WalkOf(0) != nullptr && loop.WalkOf(0)->axis == axis;
  };
  return std::ranges::find_if(reduced, is_along_row) - reduced.begin();
}

void EmitPixels(Nest& nest, const Indices& first, int count, int lanes) {
  Emitter& emitter = nest.emitter;
  Reducer reducer(nest);
  const auto pixel = [&](const Index& i) {
    Indices at = first;
    at.end()[-2] = at.end()[-2] + i;
    return at;
  };
  const Totals totals(Regs(count, reducer.Initial()[0]), lanes);
  const size_t along_row = LoopAlongRow(nest);
  Dims rows = reducer.space();
  const int64_t taps = std::exchange(rows[along_row], 1);
  ForEachIndex(emitter, rows, {}, {}, [&](Indices term, int) {
    Regs sums = totals.Get();
    for (int i = 0; i < count; ++i) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        term[along_row] = tap;
        sums[i] = reducer.Accumulate({sums[i]}, pixel(i), term)[0];
      }
    }
    totals.Set(sums);
  });
  const Regs sums = totals.Get();
  if (std::ssize(nest.region.ops) <= kMaxUnrolledEpilogueOps) {
    for (int i = 0; i < count; ++i) reducer.Store(pixel(i), {sums[i]});
    return;
  }
  const ElementType type = reducer.total_type();
  const Memory kept = emitter.Scratch(type, int64_t{count} * lanes);
  const auto place = [&](const Index& i) { return i * lanes + emitter.math.Lane(lanes); };
  for (int i = 0; i < count; ++i) emitter.Store(kept, type, place(i), sums[i]);
  emitter.For(0, count, [&](const Index& i) {
    reducer.Store(pixel(i), {emitter.LoadInOrder(kept, type, place(i))});
  });
}

}  // namespace

int64_t EmitDepthwise(Nest& nest) {
  Emitter& emitter = nest.emitter;
  Dims rows = nest.hero->shape().dims;
  const bool may_repeat = !nest.overwrites_operand;
  const VectorLoop features{rows.back(), nest.NativeLanes(), may_repeat};
  rows.pop_back();
  const VectorLoop pixels{rows.back(), PixelsAtOnce(rows.back()), may_repeat};
  rows.pop_back();
  // A sequence has no rows to share, and its steps that may overlap stay in one task.
  const int64_t parts =
      std::clamp<int64_t>(nest.max_tasks / Product(rows), 1, CeilDiv(pixels.steps(), 2));
  return ForEachIndex(
      emitter, Join(rows, {parts}), {}, {.max_tasks = nest.max_tasks}, [&](Indices row, int) {
        const Interval steps = Share(emitter, pixels.steps(), row.back(), parts);
        row.pop_back();
        pixels.Run(emitter, steps, [&](const Index& pixel, int count) {
          features.Run(emitter, [&](const Index& feature, int lanes) {
            EmitPixels(nest, Join(row, {pixel, feature + emitter.math.Lane(lanes)}), count, lanes);
          });
        });
      });
}

}  // namespace tenon::cpu
