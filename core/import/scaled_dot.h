// A dot_general whose further operands hold the scales of its factors' blocks, or the positions of
// a sparse factor's elements.
#pragma once

#include "core/import/normal_forms.h"

namespace tenon::source {

bool IsScaledDot(const Operation& op);

// Adds the plain dot of the factors that those stand for.
absl::StatusOr<Values> AddScaledDot(Draft& draft);

}  // namespace tenon::source
