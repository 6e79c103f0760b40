// Cuts a large window into parts, which are windows of shifted views of the operand, and reduces
// their totals.
#include <algorithm>

#include "core/ir/reducer.h"
#include "core/passes/expand/expansions.h"
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

// Windows without padding.
struct Windows {
  Tensors arrays;
  Dims sizes;
  Dims strides;
  Dims dilations;
  Dims counts;

  // How much of the axis they cover.
  int64_t Extent(int64_t axis) const {
    return (counts[axis] - 1) * strides[axis] + (sizes[axis] - 1) * dilations[axis] + 1;
  }
};

// Stacks `count` views of x along a new first axis, each `step` further along `axis` than the last.
// Repeats of a row, read as rows that are a step longer, begin a step later each.
Tensor Shifts(Tensor x, int64_t axis, int64_t count, int64_t step, int64_t extent) {
  const int64_t length = x.dims()[axis];
  Dims dims = x.dims();
  dims.insert(dims.begin() + axis, count + CeilDiv(count * step, length));
  const Tensor repeats = Broadcast(x, dims, AfterSplit(Sequence(x.rank()), axis));
  const Tensor row =
      SliceAxis(MergeAxes(repeats, {axis, axis + 1}), axis, 0, count * (length + step));
  return MoveAxis(SliceAxis(SplitAxis(row, axis, count), axis + 1, 0, extent), axis, 0);
}

// The first `parts` stretches of `length` terms along an axis of each window.
Windows Stretches(Windows windows, int64_t axis, int64_t parts, int64_t length) {
  windows.sizes[axis] = length;
  windows.arrays = Each(windows.arrays, [&](Tensor x) {
    return Shifts(x, axis, parts, length * windows.dilations[axis], windows.Extent(axis));
  });
  return {windows.arrays, Join({1}, windows.sizes), Join({1}, windows.strides),
          Join({1}, windows.dilations), Join({parts}, windows.counts)};
}

// What follows the first `skipped` terms along an axis of each window.
Windows Remainders(Windows windows, int64_t axis, int64_t skipped) {
  windows.sizes[axis] -= skipped;
  const int64_t start = skipped * windows.dilations[axis];
  windows.arrays = Each(windows.arrays, [&](Tensor x) {
    return SliceAxis(x, axis, start, start + windows.Extent(axis));
  });
  return windows;
}

class WindowSplitter {
 public:
  WindowSplitter(Region reducer, Tensors initial)
      : reducer_(std::move(reducer)), initial_(std::move(initial)) {}

  // Cuts the leading axes of the window first, which keeps the order of the terms.
  Tensors ReduceInParts(const Windows& windows, int64_t most) const {
    const Dims& sizes = windows.sizes;
    const int64_t axis =
        std::ranges::find_if(sizes, [](int64_t size) { return size > 1; }) - sizes.begin();
    if (most <= 1 || axis == std::ssize(sizes) || std::ssize(sizes) == kMaxRank)
      return ReduceWhole(windows);
    const int64_t length = CeilDiv(sizes[axis], PartsOf(sizes[axis], most));
    const int64_t parts = sizes[axis] / length;
    const Tensors partial =
        ReduceInParts(Stretches(windows, axis, parts, length), length == 1 ? most / parts : 1);
    Tensors totals =
        Emit(Opcode::kReduce, Join(partial, initial_), {{Attr::kDimensions, Dims{0}}}, {reducer_});
    if (parts * length == sizes[axis]) return totals;
    const Tensors rest = ReduceWhole(Remainders(windows, axis, parts * length));
    return ApplyToElements(*reducer_, Join(totals, rest));
  }

 private:
  Tensors ReduceWhole(const Windows& windows) const {
    const Dims zeros(windows.sizes.size(), 0);
    const Dims ones(windows.sizes.size(), 1);
    Attributes attrs;
    Window{windows.sizes, windows.strides, zeros, zeros, ones, windows.dilations}.WriteTo(attrs);
    return Emit(Opcode::kReduceWindow, Join(windows.arrays, initial_), attrs, {reducer_});
  }

  const Region reducer_;
  const Tensors initial_;
};

}  // namespace

// Without an identity each part starts from the initial values, which the specification allows.
std::optional<Tensors> SplitWindows(const Op& op, const Tensors& operands, const Target& target) {
  const Region& reducer = op.regions[0];
  const int64_t parts = ChooseParts(op, target);
  if (parts <= 1 || !IsElementwiseRegion(*reducer)) return std::nullopt;
  const Window window = Window::Of(op);
  const Windows windows = {PaddedWindowInputs(op, operands), window.sizes, window.strides,
                           window.dilations, op.shape().dims};
  const Tensors initial(operands.begin() + op.result_count(), operands.end());
  const std::optional<Opcode> simple = SimpleReducer(*reducer);
  if (!simple) return WindowSplitter(reducer, initial).ReduceInParts(windows, parts);
  const Tensor identity = Constant(*initial[0].builder, IdentityOf(*simple, op.shape().type));
  const Tensor totals = WindowSplitter(reducer, {identity}).ReduceInParts(windows, parts)[0];
  return Tensors{Apply(*simple, {Broadcast(initial[0], op.shape().dims), totals})};
}

}  // namespace tenon
