#include "core/passes/lower/convolution.h"

#include <algorithm>
#include <utility>

#include "core/ir/loops.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

// With fewer multiplications, the kernels for phases would cost more than the zeros do.
constexpr double kLeastPhasedWork = 4e6;
// A convolution in groups is fastest with one kernel for each phase, if there are few.
constexpr int64_t kMaxSeparatePhases = 16;

Tensor PadAndConvolve(Attributes attrs, Window window, Tensor input, Tensor kernel) {
  const int rank = input.rank();
  Dims low(rank, 0);
  Dims high(rank, 0);
  Dims interior(rank, 0);
  for (int i = 0; i < rank - 2; ++i) {
    const int64_t axis = attrs.Ints(Attr::kInputAxes)[i + 2];
    low[axis] = std::exchange(window.low[i], 0);
    high[axis] = std::exchange(window.high[i], 0);
    interior[axis] = std::exchange(window.base_dilations[i], 1) - 1;
  }
  window.WriteTo(attrs);
  const Tensor padded =
      Pad(input, Splat(*input.builder, {input.type(), {}}, 0), low, high, interior);
  return Emit(Opcode::kConvolution, {padded, kernel}, attrs)[0];
}

bool HasPhases(const Window& window, int i) {
  return window.base_dilations[i] > 1 && window.strides[i] == 1 && window.dilations[i] == 1;
}

// Replaces `count` axes from `first` on by `sizes`.
Tensor Regroup(Tensor x, int64_t first, int64_t count, const Dims& sizes) {
  const auto at = x.dims().begin() + first;
  return Reshape(x,
                 Join(Join(Dims(x.dims().begin(), at), sizes), Dims(at + count, x.dims().end())));
}

// The gradient of a strided convolution dilates its input with zeros. Each phase of its result
// meets the other elements at a few of the taps only, and so is a plain convolution with those.
// Phases with equally many taps share one convolution, as further features.
class PhasedConvolution {
 public:
  // `dims` are the result's. The kernel is to be [taps..., input feature, output feature].
  PhasedConvolution(Attributes attrs, Tensor input, Dims dims)
      : attrs_(std::move(attrs)),
        input_(input),
        dims_(std::move(dims)),
        last_(input.rank() - 1),
        groups_(attrs_.Int(Attr::kFeatureGroupCount) * attrs_.Int(Attr::kBatchGroupCount)) {
    attrs_.Set(Attr::kKernelAxes, Join({last_, last_ - 1}, Sequence(last_ - 1)));
    double phases = 1;
    for (const int64_t dilation : attrs_.Ints(Attr::kBaseDilations))
      phases *= static_cast<double>(dilation);
    separates_phases_ = groups_ > 1 && phases <= kMaxSeparatePhases;
  }

  // Splits the spatial axes from number `i` on.
  Tensor Convolve(Window window, Tensor kernel, int i = 0) const {
    if (i == last_ - 1) return PadAndConvolve(attrs_, window, input_, kernel);
    if (!HasPhases(window, i)) return Convolve(window, kernel, i + 1);
    // In phase p of step q, the last tap lies p places past element q of the input.
    const int64_t phases = std::exchange(window.base_dilations[i], 1);
    const int64_t size = kernel.dims()[i];
    const int64_t start = size - 1 - window.low[i];
    const int64_t first_step = FloorDiv(start, phases);
    const int64_t skipped = start - first_step * phases;
    const int64_t steps = CeilDiv(skipped + dims_[i + 1], phases);
    window.high[i] = first_step + steps - input_.dims()[attrs_.Ints(Attr::kInputAxes)[i + 2]];

    const int64_t most_taps = CeilDiv(size, phases);
    const Tensor padded = PadAxisWithZeros(Reverse(kernel, {i}), i, 0, most_taps * phases - size);
    const Tensor by_phase = Regroup(padded, i, 1, {most_taps, phases});
    const int64_t used = std::min(phases, size);
    Tensors parts;
    for (int64_t first = 0, end = 0; first < used; first = end) {
      const int64_t taps = CeilDiv(size - first, phases);
      end = separates_phases_ ? first + 1 : std::min(phases, size - (taps - 1) * phases);
      window.low[i] = taps - 1 - first_step;
      const Tensor own = SliceAxis(SliceAxis(by_phase, i, 0, taps), i + 1, first, end);
      const Tensor part = Convolve(window, AsFeatures(Reverse(own, {i}), i + 1), i + 1);
      parts.push_back(FromFeatures(part, i + 2, end - first));
    }
    const Tensor all = PadAxisWithZeros(Concatenate(parts, i + 2), i + 2, 0, phases - used);
    return SliceAxis(Regroup(all, i + 1, 2, {steps * phases}), i + 1, skipped,
                     skipped + dims_[i + 1]);
  }

 private:
  // Merges an axis into the features of each group, and takes it back out.
  Tensor AsFeatures(Tensor x, int64_t axis) const {
    const int64_t features = x.dims().back();
    const Tensor grouped = Regroup(x, last_ + 1, 1, {groups_, features / groups_});
    return Regroup(MoveAxis(grouped, axis, last_ + 1), last_, 3, {features * x.dims()[axis]});
  }
  Tensor FromFeatures(Tensor x, int64_t axis, int64_t size) const {
    const int64_t features = x.dims().back() / size;
    const Tensor grouped = Regroup(x, last_, 1, {groups_, size, features / groups_});
    return Regroup(MoveAxis(grouped, last_ + 1, axis), last_ + 1, 2, {features});
  }

  Attributes attrs_;
  const Tensor input_;
  const Dims dims_;
  const int64_t last_;
  const int64_t groups_;
  bool separates_phases_ = false;
};

bool GainsByPhases(const Op& op) {
  const Window window = Window::Of(op);
  const int rank = op.shape().rank();
  const double work =
      static_cast<double>(op.shape().elements()) * static_cast<double>(ReductionSize(op));
  return work >= kLeastPhasedWork && rank + 2 <= kMaxRank &&
         std::ranges::any_of(Sequence(rank - 2), [&](int i) { return HasPhases(window, i); });
}

}  // namespace

Tensor LegalizeConvolution(const Op& op, Tensor input, Tensor kernel, const Target& target) {
  const int rank = input.rank();
  const ConvAxes axes = ConvAxes::Of(op);
  Dims reversed;
  for (int i = 0; i < rank - 2; ++i) {
    if (axes.is_reversed[i] != 0) reversed.push_back(axes.kernel[i + 2]);
  }
  kernel = Reverse(kernel, reversed);
  const bool has_phases = GainsByPhases(op);
  const bool keeps_layout =
      !has_phases && !target.is_gpu() && cpu::KeepsLayoutOfConvolution(op, target);
  const Dims output_axes = keeps_layout ? axes.output : Join({0, rank - 1}, Sequence(rank - 2, 1));
  Attributes attrs = op.attrs;
  attrs.Set(Attr::kWindowReversal, Dims(rank - 2, 0));
  attrs.Set(Attr::kOutputAxes, output_axes);
  const Dims order = Pick(output_axes, InversePermutation(axes.output));
  const Window window = Window::Of(op);
  if (!has_phases) return Transpose(PadAndConvolve(attrs, window, input, kernel), order);
  const PhasedConvolution phased(attrs, input, Pick(op.shape().dims, InversePermutation(order)));
  kernel = Transpose(kernel, Pick(axes.kernel, Join(Sequence(rank - 2, 2), {1, 0})));
  return Transpose(phased.Convolve(window, kernel), order);
}

}  // namespace tenon
