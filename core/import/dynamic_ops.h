// What lets the importer give static shapes to a program whose sizes are computed.
#pragma once

#include "core/import/normal_forms.h"

namespace tenon::source {

// The integers of an operand that constants alone determine. Errors call it `name`.
absl::StatusOr<Dims> Fold(Value value, absl::string_view name);

// Replaces each short array of integers, which may hold sizes, with its value if that is known.
// Constants reach into regions, where sizes are needed too.
void FoldSizes(Builder& builder, Values& values);

// Gives a custom call's results the shapes that its last operands hold, if it says that they do.
absl::Status TakeShapeOperands(Draft& draft);

// The custom call that stands for a reduce_window whose windows are operands.
absl::StatusOr<Values> AddDynamicReduceWindow(Draft& draft, Region reducer);

// How to build the other custom calls of shape-polymorphic programs. Null for any other target.
Translation FindDynamicCallTranslation(absl::string_view target);

}  // namespace tenon::source
