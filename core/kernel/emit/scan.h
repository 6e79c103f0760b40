// The terms and totals of a running sum or the like.
#pragma once

#include "core/kernel/emit/blocks.h"
#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// `others` are the indices along other_dims(), and `step` counts along the scanned axis.
class Scan {
 public:
  // `chain` is how many terms the schedule adds to one total, one after another.
  Scan(FusionBody& body, int64_t chain);

  int64_t length() const { return op_.shape().dims[axis_]; }
  // The fusion's own axes, without the scanned one.
  Dims other_dims() const;
  // How many of those come before it.
  int outer_axes() const { return static_cast<int>(axis_ - body_.row.axes()); }

  Regs Elements(const Indices& others, const Index& step);
  Regs Combine(Regs earlier, const Regs& later);
  void Store(const Indices& others, const Index& step, const Regs& totals);
  // All steps, in order. `others` has `lanes`. If that is one, a vector may take `steps_at_once`.
  void EmitInOrder(const Indices& others, int lanes, int steps_at_once = 1);

 private:
  Indices IndicesAt(const Indices& others, const Index& step) const;
  void EmitChain(const Indices& others, int lanes);
  void EmitRuns(const BlockedFold& blocks, const Indices& others);
  void EmitVectors(const BlockedFold& blocks, const Indices& others, int steps_at_once);
  Regs ScanLanes(const BlockedFold& blocks, Regs vectors, int lanes);

  FusionBody& body_;
  const Op& op_;
  const int64_t axis_;
  const bool sums_in_f64_;
};

}  // namespace tenon
