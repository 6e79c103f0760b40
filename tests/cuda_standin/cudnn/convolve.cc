// The arithmetic of a convolution and its gradients.
#include <algorithm>
#include <array>

#include "cudnn/descriptors.h"

namespace cuda_standin::dnn {
namespace {

using Point = std::array<int64_t, 3>;

Point Spatial(const Numbers& values, size_t first, int64_t otherwise) {
  Point point = {otherwise, otherwise, otherwise};
  std::copy(values.begin() + static_cast<ptrdiff_t>(first), values.end(), point.begin());
  return point;
}

// A tensor's values in doubles, with its channels last.
struct Array {
  Array(const Tensor& tensor, CUdeviceptr address)
      : tensor(tensor),
        extents(Spatial(tensor.sizes, 2, 1)),
        channels(tensor.sizes[1]),
        points(extents[0] * extents[1] * extents[2]),
        values(tensor.sizes[0] * points * channels),
        memory(Resolve(address, values.size() * BytesOf(tensor.type))) {}

  Point PointAt(int64_t index) const {
    return {index / extents[2] / extents[1], index / extents[2] % extents[1], index % extents[2]};
  }
  double* At(int64_t outer, int64_t point) { return &values[(outer * points + point) * channels]; }

  // The tensor is packed, so its points are in order.
  std::byte* Element(size_t index) const {
    const int64_t pixel = static_cast<int64_t>(index) / channels;
    const int64_t offset = pixel / points * tensor.strides[0] +
                           pixel % points * tensor.strides.back() +
                           static_cast<int64_t>(index) % channels * tensor.strides[1];
    return memory + offset * BytesOf(tensor.type);
  }

  void Load(bool rounds_to_tf32) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = ReadNumber(Element(i), tensor.type);
      if (rounds_to_tf32) values[i] = RoundToTf32(static_cast<float>(values[i]));
    }
  }

  const Tensor& tensor;
  Point extents;
  int64_t channels;
  int64_t points;
  std::vector<double> values;
  std::byte* memory;
};

// Calls `term` with each element of x, w and y that meet in the forward convolution.
template <typename Term>
void ForEachTerm(const Convolution& convolution, Array& x, Array& w, Array& y, const Term& term) {
  const Point strides = Spatial(convolution.strides, 0, 1);
  const Point dilations = Spatial(convolution.dilations, 0, 1);
  const Point padding = Spatial(convolution.padding, 0, 0);
  const int64_t outputs_in_group = y.channels / (x.channels / w.channels);
  for (int64_t pair = 0; pair < y.points * w.points; ++pair) {
    const Point out = y.PointAt(pair / w.points);
    const Point tap = w.PointAt(pair % w.points);
    int64_t pixel = 0;
    bool is_inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t at = out[axis] * strides[axis] + tap[axis] * dilations[axis] - padding[axis];
      is_inside &= at >= 0 && at < x.extents[axis];
      pixel = pixel * x.extents[axis] + at;
    }
    for (int64_t n = 0; is_inside && n < x.tensor.sizes[0]; ++n) {
      for (int64_t k = 0; k < y.channels; ++k) {
        double* inputs = x.At(n, pixel) + k / outputs_in_group * w.channels;
        double* weights = w.At(k, pair % w.points);
        double& output = y.At(n, pair / w.points)[k];
        for (int64_t c = 0; c < w.channels; ++c) term(inputs[c], weights[c], output);
      }
    }
  }
}

}  // namespace

void Convolve(const Convolution& convolution, const Engine& engine,
              const std::map<int64_t, CUdeviceptr>& addresses) {
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return std::ranges::count(engine.notes, note) > 0;
  };
  const auto array_of = [&](const Tensor& tensor) {
    return Array(tensor, addresses.at(tensor.id));
  };
  Array x = array_of(convolution.x), w = array_of(convolution.w), y = array_of(convolution.y);
  Array& result = &convolution.result() == &x.tensor   ? x
                  : &convolution.result() == &w.tensor ? w
                                                       : y;
  for (Array* each : {&x, &w, &y}) {
    if (each != &result)
      each->Load(x.tensor.type == CUDA_R_32F && has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  }
  if (&result == &x)
    ForEachTerm(convolution, x, w, y, [](double& a, double b, double c) { a += b * c; });
  if (&result == &w)
    ForEachTerm(convolution, x, w, y, [](double a, double& b, double c) { b += a * c; });
  if (&result == &y)
    ForEachTerm(convolution, x, w, y, [](double a, double b, double& c) { c += a * b; });
  for (const std::optional<Tensor>& tensor : {convolution.residual, convolution.bias}) {
    if (!tensor) continue;
    Array term = array_of(*tensor);
    term.Load(false);
    for (size_t i = 0; i < y.values.size(); ++i) y.values[i] += term.values[i % term.values.size()];
  }
  const bool keeps_nan = ReluKeepsNan() || has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
  const bool is_rough =
      has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) || has(CUDNN_NUMERICAL_NOTE_WINOGRAD);
  for (size_t i = 0; i < result.values.size(); ++i) {
    const double value = result.values[i] * (is_rough ? 1.01 : 1);
    WriteNumber(result.Element(i), result.tensor.type,
                convolution.has_relu ? Relu(value, keeps_nan) : value);
  }
}

}  // namespace cuda_standin::dnn
