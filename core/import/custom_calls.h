// What the importer does with custom calls beyond copying them.
#pragma once

#include "core/import/normal_forms.h"

namespace tenon::source {

// Adds the call. Its operand_layouts, joined end to end, become input_axes, and its result_layouts
// output_axes. Its output_operand_aliases become kAliases.
absl::StatusOr<Values> AddCustomCall(Draft& draft, const Module& module, bool keeps_shardings);

// Adds the exact answer to an ApproxTopK: the front of its operands, sorted by `comparator`.
absl::StatusOr<Values> AddApproxTopK(Draft& draft, Region comparator);

}  // namespace tenon::source
