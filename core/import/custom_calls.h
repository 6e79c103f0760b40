// What the importer does with custom calls beyond copying them.
#pragma once

#include "core/import/normal_forms.h"

namespace tenon::source {

// Adds the call, with its aliases and layouts in their normal forms.
absl::StatusOr<Values> AddCustomCall(Draft& draft, const Module& module, bool keeps_shardings);

// Adds the exact answer to an ApproxTopK: the front of its operands, sorted by `comparator`.
absl::StatusOr<Values> AddApproxTopK(Draft& draft, Region comparator);

}  // namespace tenon::source
