// How a value comes from one stored array alone.
#pragma once

#include <optional>
#include <vector>

#include "core/ir/tensor.h"

namespace tenon {

class Derivation {
 public:
  // Nothing, unless a few views and elementwise ops make the value of one parameter or constant.
  static std::optional<Derivation> Of(Value value);

  Value source() const { return source_; }
  // Builds the same ops on another array.
  Tensor From(Tensor source) const;

 private:
  Value source_;
  std::vector<const Op*> ops_;  // From the source on. Their other operands are splats.
};

}  // namespace tenon
