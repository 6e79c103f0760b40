// Winograd's F(2 x 2, 3 x 3): a patch of 4 x 4 pixels gives 2 x 2 results of a convolution with 16
// multiplications in place of 36. No transform mixes a pixel into a result whose window lacks it,
// and the only constant is a half. The transforms work alike on tensors and on registers.
#pragma once

#include <array>
#include <vector>

#include "core/ir/loops.h"

namespace tenon::winograd {

inline constexpr int kTaps = 3;
inline constexpr int kWeights = kTaps * kTaps;
inline constexpr int kPatchSide = 4;
inline constexpr int kResultSide = 2;
inline constexpr int kPoints = kPatchSide * kPatchSide;

// Whether the method can compute the legalized op.
bool Applies(const Op& op);

// How many patches cover the result along its batch, its height and its width.
Dims PatchesOf(const Op& convolution);

// The product that is taken at each point.
ProductSizes SizesOf(const Op& convolution);

// Transforms the rows of a square, which is given row by row, and then its columns.
template <size_t kSide, typename T, typename Transform>
std::vector<T> TransformSquare(std::vector<T> values, const Transform& transform) {
  for (int axis = 0; axis < 2; ++axis) {
    const size_t rows = values.size() / kSide;
    std::vector<T> transposed;
    for (size_t row = 0; row < rows; ++row) {
      const auto line = transform(&values[row * kSide]);
      transposed.resize(line.size() * rows);
      for (size_t i = 0; i < line.size(); ++i) transposed[i * rows + row] = line[i];
    }
    values = std::move(transposed);
  }
  return values;
}

template <typename T>
std::vector<T> PointsOfWeights(std::vector<T> taps) {
  return TransformSquare<kTaps>(std::move(taps), [](const T* w) {
    const T ends = w[0] + w[2];
    return std::array{w[0], (ends + w[1]) * 0.5, (ends - w[1]) * 0.5, w[2]};
  });
}

template <typename T>
std::vector<T> PointsOfPixels(std::vector<T> patch) {
  return TransformSquare<kPatchSide>(std::move(patch), [](const T* x) {
    return std::array{x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
  });
}

template <typename T>
std::vector<T> ResultsOfPoints(std::vector<T> products) {
  return TransformSquare<kPatchSide>(std::move(products), [](const T* p) {
    return std::array{p[0] + p[1] + p[2], p[1] - p[2] - p[3]};
  });
}

}  // namespace tenon::winograd
