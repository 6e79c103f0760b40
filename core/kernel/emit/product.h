// The index arithmetic of dots and convolutions, as legalisation leaves them.
#pragma once

#include "core/ir/tensor.h"
#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// result[out] is the sum over `at` in depth() of lhs[Lhs(out, at)] * rhs[Rhs(out, at)].
class ProductIndexer {
 public:
  ProductIndexer(const Op& op, IndexMath& math);

  const Dims& depth() const { return depth_; }
  Indices Lhs(const Indices& out, const Indices& at) const;
  Indices Rhs(const Indices& out, const Indices& at) const;
  // The result's indices for a row and a column of one matrix of the batch.
  Indices Result(const Index& batch, const Index& row, const Index& column) const;

 private:
  bool IsDot() const { return op_.opcode == Opcode::kDot; }
  // A convolution's indices along its depth, as (feature, window...).
  Indices Taps(const Indices& at) const;

  const Op& op_;
  IndexMath& math_;
  DotAxes axes_;
  // For a convolution, where each of (feature, window...) comes in the depth.
  Dims tap_positions_;
  Dims depth_;
};

// The operands and result of a fusion's product, as batches of matrices.
class Matrices {
 public:
  // If `transposed`, these are the transposes, with the operands exchanged.
  explicit Matrices(FusionBody& body, bool transposed = false)
      : body_(body), indexer_(*body.hero, body.emitter.math), left_(transposed ? 1 : 0) {}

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
  void StoreResult(const Index& batch, const Index& row, const Index& column, Reg value);

 private:
  // `free` is the row of operand 0, or the column of operand 1.
  Indices IndicesOf(int operand, const Index& batch, const Index& free, const Index& step);
  Reg At(int operand, const Index& batch, const Index& free, const Index& step);
  std::optional<Memory> Locate(int operand, const Index& batch, const Index& free,
                               const Index& step);

  FusionBody& body_;
  ProductIndexer indexer_;
  const int left_;
};

}  // namespace tenon
