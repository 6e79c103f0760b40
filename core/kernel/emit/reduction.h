// The terms and totals of a reduction, a window or a product.
#pragma once

#include <functional>
#include <optional>

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// Whether the op starts from an identity, so that every partial result can.
bool StartsFromIdentity(const Op& op);
// Whether its terms may be taken in any order. Other reducers are only known to associate: argmax
// keeps the first NaN that it sees.
bool Commutes(const Op& op);

// Whether it is a sum whose terms might overflow in one order and undo each other in another.
bool MayCancelHugeTerms(const Op& op);

// `out` are the indices of a result, and `at` those of one of its terms in space().
class Reducer {
 public:
  // A schedule adds only one of each `terms_per_step` terms straight to any one total.
  explicit Reducer(FusionBody& body, int64_t terms_per_step = 1);

  // The reduced axes' sizes.
  const Dims& space() const { return space_; }
  // What `out` runs over. A product of few rows has a total for each of them, so that its larger
  // operand is read once, and they are left out here.
  Dims ResultDims() const;
  int64_t rows() const { return Product(rows_); }
  // Of the first total.
  ElementType total_type() const { return sums_in_f64_ ? ElementType::kF64 : op_.shape().type; }

  // A power of two by which the terms of a sum shrink, so that no order of them overflows.
  double SafeScale() const;
  // For a sum: from now on, Accumulate multiplies each term by `scale`.
  void ScaleTerms(Reg scale) { scale_ = scale; }
  // For a sum: from now on there is a second total, of safely scaled terms, which is the result
  // if the first is not finite.
  void KeepScaledTotal() { keeps_scaled_total_ = true; }

  // Whether so many terms would lose digits in one chain. Those of a product or of a plain sum's
  // parts do not count, as the passes have kept them short.
  bool NeedsBlocks(int64_t terms) const;
  // Combines the terms at these positions in their order, without the initial values, and in blocks
  // if they need them.
  Regs Fold(const Indices& out, int lanes, int64_t count,
            const std::function<Index(const Index& step)>& position);
  // The result from the initial values and all terms.
  Regs ReduceInBlocks(const Indices& out, int lanes);

  Regs Initial();
  // Not for products.
  Regs Elements(const Indices& out, const Indices& at);
  // The first operand of a reduce, or the larger of a product.
  int StreamedOperand() const;
  Regs Accumulate(const Regs& totals, const Indices& out, const Indices& at);
  Regs Combine(Regs a, const Regs& b);
  // By halves, or by neighbours where the order matters.
  Regs CombineLanes(const Regs& vectors, int lanes);
  void Store(const Indices& out, const Regs& totals);
  // For an op with one result: one of its totals.
  void StoreRow(const Indices& out, const Index& row, Reg total);

 private:
  Reg AsTotal(Reg term) const;
  Regs WithScaled(Regs terms) const;
  Reg AddProduct(Reg a, Reg b, Reg total) const;
  Reg InitialValue(int i);
  // The indices of the result that total number `row` is for.
  Indices InRow(Indices out, const Index& row) const;
  Reg Term(int operand, const Indices& out, const Indices& at);

  FusionBody& body_;
  const Op& op_;
  const Dims space_;
  const Dims rows_;  // How much of each axis of the result the totals cover.
  bool sums_in_f64_ = false;
  Reg scale_;
  bool keeps_scaled_total_ = false;
};

}  // namespace tenon
