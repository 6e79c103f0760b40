// The shape rules of the op table.
#pragma once

#include <vector>

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

// Checks that a shape has an element type and static sizes within the limits of shape.h.
absl::Status CheckShape(const Shape& shape);

// Checks an op's operands, attributes and regions so thoroughly that later stages may trust them,
// and returns its result shapes. What operands do not determine is read from `op.shapes` (such as
// a reshape's dimensions or a dot's element type); where `op.shapes` is given, it must agree.
absl::StatusOr<Shapes> InferShapes(const Op& op);

}  // namespace tenon
