// Where the updates of a scatter go.
#pragma once

#include "core/ir/tensor.h"

namespace tenon {

class ScatterLayout {
 public:
  // The operands and attributes are the scatter's.
  ScatterLayout(const Tensors& operands, const Attributes& attrs);

  const Tensors& arrays() const { return arrays_; }
  Tensor starts() const { return starts_; }
  const Tensors& updates() const { return updates_; }
  // The updates' axes that count windows, and those along which windows meet whole or not at all.
  Dims BatchAxes() const;
  Dims AlignedAxes() const;

  // For each element of the updates, the element of `array` that it goes to, if it goes to any.
  Tensor Gather(Tensor array) const;
  // The same for its row-major position in the arrays, or else one past their end.
  Tensor TargetPositions() const;
  // Those of only the first element along each aligned axis.
  Tensor FirstTargetPositions() const;

 private:
  // These take only so much of each window.
  Tensor Gather(Tensor array, const Dims& sizes) const;
  Tensor TargetPositions(const Dims& sizes) const;
  Dims WindowSizes() const;  // Along each axis of the arrays.

  GatherAxes axes_;
  Tensors arrays_;
  Tensor starts_;
  Tensors updates_;
};

// The updates as the rows of a matrix. Two rows go to the same elements or to none in common.
class ScatterRows {
 public:
  explicit ScatterRows(const ScatterLayout& layout);

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  // A matrix in which each row holds its number.
  Tensor Numbers(Builder& builder) const;
  // For each row, the target position of its first element.
  Tensor Places(const ScatterLayout& layout) const;
  // These two take an array of the updates' shape.
  Tensor From(Tensor updates) const;
  Tensor FirstOfEach(Tensor updates) const;
  Tensor ToUpdates(Tensor rows) const;
  Tensor Take(Tensor rows, Tensor indices) const;

 private:
  const Dims dims_;
  Dims order_;
  int64_t count_;
  int64_t width_;
};

// The attributes of a gather or scatter whose one list of indices picks along the first axis of an
// array of this rank.
Attributes PicksAlongFirstAxis(int rank);

}  // namespace tenon
