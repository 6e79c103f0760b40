// Where the ops that write their result piece by piece put each element.
#pragma once

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

// Stores the element at `indices` of the hero's operand number `operand`: a piece of a
// concatenation, or the update of a dynamic_update_slice.
void StorePiece(FusionBody& body, int operand, const Indices& indices);
// Where that element goes in the result.
Index PlaceOfPiece(FusionBody& body, int operand, Indices indices);

// An update is named by its indices along the updates' batch axes and along their offset axes.
class Scatter {
 public:
  explicit Scatter(FusionBody& body);

  const Dims& batch_dims() const { return batch_dims_; }
  const Dims& offset_dims() const { return offset_dims_; }
  // Whether two windows have all their elements in common, or none.
  bool WindowsMeetWholly() const;
  // Cuts indices of the updates' own axes into those two sets.
  std::pair<Indices, Indices> Split(const Indices& indices) const;

  Regs Starts(const Indices& batch);
  // A window that does not lie wholly in the operand is dropped.
  Reg Applies(const Regs& starts);
  Index Position(const Regs& starts, const Indices& batch, const Indices& offsets);
  Regs Updates(const Indices& batch, const Indices& offsets);
  Regs Combine(Regs current, const Regs& updates);
  // The arrays' elements.
  Regs Load(const Index& position);
  void Store(const Index& position, const Regs& values);
  // Loads, combines and stores, with nothing to keep others away meanwhile.
  void Apply(const Index& position, const Regs& updates);

 private:
  Indices Merge(const Indices& batch, const Indices& offsets) const;

  FusionBody& body_;
  const Op& op_;
  const Dims offset_axes_;
  const Dims batch_axes_;
  const Dims offset_dims_;
  const Dims batch_dims_;
  const Dims start_counts_;  // For each component of a start, how many values keep it in bounds.
};

}  // namespace tenon
