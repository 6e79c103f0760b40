// Dots and convolutions as batches of matrix products.
#pragma once

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// The operands and result of a fusion's product, as batches of matrices.
class Matrices {
 public:
  // If `transposed`, these are the transposes, with the operands exchanged.
  // Rows are counted along `fastest_row_axis` of the result first, if it is given.
  explicit Matrices(FusionBody& body, bool transposed = false, int fastest_row_axis = -1);

  Reg Lhs(const Index& batch, const Index& row, const Index& step) {
    return At(left_, batch, row, step);
  }
  Reg Rhs(const Index& batch, const Index& step, const Index& column) {
    return At(1 - left_, batch, column, step);
  }
  std::optional<Memory> LocateLhs(const Index& batch, const Index& row, const Index& step) {
    return Locate(left_, batch, row, step);
  }
  std::optional<Memory> LocateRhs(const Index& batch, const Index& step, const Index& column) {
    return Locate(1 - left_, batch, column, step);
  }
  // `free` is the row of operand 0, or the column of operand 1.
  Indices IndicesOf(int operand, const Index& batch, const Index& free, const Index& step);
  void StoreResult(const Index& batch, const Index& row, const Index& column, Reg value);

 private:
  Indices IndicesOfRow(const Index& row) const;
  Indices ResultIndices(const Index& batch, const Index& row, const Index& column) const;
  Reg At(int operand, const Index& batch, const Index& free, const Index& step);
  std::optional<Memory> Locate(int operand, const Index& batch, const Index& free,
                               const Index& step);

  FusionBody& body_;
  const ProductAxes axes_;
  const Dims depth_;
  const int left_;
  const int fastest_row_axis_;
};

}  // namespace tenon
