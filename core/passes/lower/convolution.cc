#include "core/passes/lower/convolution.h"

#include <utility>

#include "core/ir/loops.h"

namespace tenon {
namespace {

// With fewer multiplications, or more phases, their kernels would cost more than the zeros do.
constexpr double kLeastPhasedWork = 4e6;
constexpr int64_t kMaxPhases = 16;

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

// The gradient of a strided convolution dilates its input with zeros. Each phase of its result
// meets the other elements at a few of the taps only, and so is a plain convolution with those.
// This splits the spatial axes from number `i` on. `dims` are the result's, and `window` replaces
// that of `attrs`.
Tensor ConvolveByPhases(const Attributes& attrs, const Window& window, Tensor input, Tensor kernel,
                        const Dims& dims, int i) {
  if (i == input.rank() - 2) return PadAndConvolve(attrs, window, input, kernel);
  const int64_t dilation = window.base_dilations[i];
  if (dilation == 1 || window.strides[i] > 1 || window.dilations[i] > 1) {
    return ConvolveByPhases(attrs, window, input, kernel, dims, i + 1);
  }
  const int64_t tap_axis = attrs.Ints(Attr::kKernelAxes)[i + 2];
  const int64_t length = input.dims()[attrs.Ints(Attr::kInputAxes)[i + 2]];
  Dims phase_dims = dims;
  phase_dims[i + 1] = CeilDiv(dims[i + 1], dilation);
  Dims stacked_dims = phase_dims;
  stacked_dims.insert(stacked_dims.begin() + i + 2, 1);
  Tensors phases;
  for (int64_t phase = 0; phase < dilation; ++phase) {
    const int64_t shift = window.low[i] - phase;
    const int64_t low = FloorDiv(shift, dilation);
    Dims starts(kernel.rank(), 0);
    Dims strides(kernel.rank(), 1);
    starts[tap_axis] = shift - low * dilation;
    strides[tap_axis] = dilation;
    if (starts[tap_axis] >= kernel.dims()[tap_axis]) {
      phases.push_back(Splat(*input.builder, {input.type(), stacked_dims}, 0));
      continue;
    }
    const Tensor taps = Slice(kernel, starts, kernel.dims(), strides);
    Window plain = window;
    plain.base_dilations[i] = 1;
    plain.low[i] = low;
    plain.high[i] = phase_dims[i + 1] + taps.dims()[tap_axis] - 1 - length - low;
    phases.push_back(
        Reshape(ConvolveByPhases(attrs, plain, input, taps, phase_dims, i + 1), stacked_dims));
  }
  phase_dims[i + 1] *= dilation;
  return SliceAxis(Reshape(Concatenate(phases, i + 2), phase_dims), i + 1, 0, dims[i + 1]);
}

bool GainsByPhases(const Op& op) {
  double phases = 1;
  for (const int64_t dilation : op.attrs.Ints(Attr::kBaseDilations))
    phases *= static_cast<double>(dilation);
  const double work =
      static_cast<double>(op.shape().elements()) * static_cast<double>(ReductionSize(op));
  return phases <= kMaxPhases && work >= kLeastPhasedWork && op.shape().rank() < kMaxRank;
}

}  // namespace

Tensor LegalizeConvolution(const Op& op, Tensor input, Tensor kernel) {
  const int rank = input.rank();
  const ConvAxes axes = ConvAxes::Of(op);
  Dims reversed;
  for (int i = 0; i < rank - 2; ++i) {
    if (axes.is_reversed[i] != 0) reversed.push_back(axes.kernel[i + 2]);
  }
  kernel = Reverse(kernel, reversed);
  const Dims output_axes = Join({0, rank - 1}, Sequence(rank - 2, 1));
  Attributes attrs = op.attrs;
  attrs.Set(Attr::kWindowReversal, Dims(rank - 2, 0));
  attrs.Set(Attr::kOutputAxes, output_axes);
  const Dims order = Pick(output_axes, InversePermutation(axes.output));
  const Dims dims = Pick(op.shape().dims, InversePermutation(order));
  return Transpose(GainsByPhases(op)
                       ? ConvolveByPhases(attrs, Window::Of(op), input, kernel, dims, 0)
                       : PadAndConvolve(attrs, Window::Of(op), input, kernel),
                   order);
}

}  // namespace tenon
