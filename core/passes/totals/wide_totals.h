// The form in which a reducer keeps its totals until the end: narrow floats as f32, and a product
// with its exponent apart. Any other reducer stays as it is.
#pragma once

#include <optional>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

class WideTotals {
 public:
  // Up to `terms` values meet in one total.
  WideTotals(Builder& builder, const Region& reducer, int64_t terms);

  bool differs() const { return differs_; }
  // Combines totals in the wide form.
  const Region& reducer() const { return reducer_; }
  // From one array for each result of the original reducer, and back.
  Tensors Widen(Tensors arrays) const;
  Tensors Narrow(Tensors totals) const;

  // The wide totals of a reduce op, whose inputs and initial values are as the op has them. A
  // product may have an initial value for each result.
  Tensors Reduce(const Tensors& inputs, const Tensors& initial, const Dims& axes) const;

 private:
  bool is_scaled() const { return !scaled_types_.empty(); }
  Tensors MultiplyInAnyOrder(Tensor factors, const Dims& axes) const;
  Tensors MultiplyAlong(const Tensors& totals, int64_t axis) const;

  std::vector<ElementType> types_;
  std::vector<ElementType> scaled_types_;  // Of the parts of a product.
  Region reducer_;
  bool differs_ = false;
};

// Each of these emits an op whose totals are wide. The first is for reduce, reduce_window and
// cumulative.
Tensors EmitWideReduction(Opcode opcode, const Tensors& operands, const Attributes& attrs,
                          const Region& reducer);
Tensors EmitWideScatter(const Tensors& operands, const Attributes& attrs, const Region& combiner);

// A quicker form of a reduce op that multiplies f32 or narrower, for a CPU. Nothing, for another
// op.
std::optional<Tensors> MultiplyInF64(const Op& op, const Tensors& operands, const Target& target);

}  // namespace tenon
