// Floats and complex numbers with an integer exponent beside them. Their products neither overflow
// nor underflow, so the factors may meet in any order.
#pragma once

#include "core/ir/tensor.h"

namespace tenon {

// (value + error) * 2^exponent. The value is f32, f64 or complex, and may have any magnitude.
struct Scaled {
  // The types of the parts that a product of so many factors needs, in the order below.
  static std::vector<ElementType> PartTypes(ElementType type, int64_t factors);
  static Scaled FromParts(std::span<const Tensor> parts);
  Tensors Parts() const;

  // The nearest number of the value's type.
  Tensor Rounded() const;

  Tensor value;
  Tensor exponent;
  Tensor error = {};  // What the value's roundings have lost. A short product does without it.
};

Scaled operator*(const Scaled& a, const Scaled& b);

}  // namespace tenon
