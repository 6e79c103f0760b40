// The index arithmetic of dots and convolutions, as legalisation leaves them.
#pragma once

#include "core/ir/tensor.h"
#include "core/kernel/fusion_body.h"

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
  explicit Matrices(FusionBody& body) : body_(body), indexer_(*body.hero, body.emitter.math) {}

  Reg Lhs(const Index& batch, const Index& row, const Index& step);
  std::optional<Memory> LocateLhs(const Index& batch, const Index& row, const Index& step);
  Reg Rhs(const Index& batch, const Index& step, const Index& column);
  std::optional<Memory> LocateRhs(const Index& batch, const Index& step, const Index& column);
  void StoreResult(const Index& batch, const Index& row, const Index& column, Reg value);

 private:
  Indices Depth(const Index& step) { return body_.emitter.math.Unflatten(step, indexer_.depth()); }
  Indices LhsIndices(const Index& batch, const Index& row, const Index& step) {
    return indexer_.Lhs(indexer_.Result(batch, row, 0), Depth(step));
  }
  Indices RhsIndices(const Index& batch, const Index& step, const Index& column) {
    return indexer_.Rhs(indexer_.Result(batch, 0, column), Depth(step));
  }

  FusionBody& body_;
  ProductIndexer indexer_;
};

}  // namespace tenon
