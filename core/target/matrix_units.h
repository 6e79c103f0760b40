// Which products a GPU's matrix units take, and in what type.
#pragma once

#include <optional>

#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon::gpu {

// One of a target's matrix shapes.
struct MatrixUnit {
  ElementType total_type() const { return IsFloat(type) ? ElementType::kF32 : ElementType::kI32; }

  int number;
  ElementType type;  // Of the factors.
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// Whether the shape keeps the rules of tenon_types.h.
bool IsValid(const TenonMatrixShape& shape, int subgroup_size);

// The preferred unit whose factors hold every value of both types. Its totals are floats or not, as
// asked.
std::optional<MatrixUnit> UnitFor(ElementType lhs, ElementType rhs, bool sums_floats,
                                  const Target& target);

// For a product whose operands have been narrowed to a unit's factors. Nothing for any other.
std::optional<MatrixUnit> UnitOf(const Op& product, const Target& target);

// Whether it is a product of f32 at the highest precision. Matrix units may round their sums toward
// zero, so they must not take it even where its operands were widened.
bool NeedsIeeeSums(const Op& product);

// Whether `wide` holds every value of `narrow`.
bool Holds(ElementType wide, ElementType narrow);

}  // namespace tenon::gpu
