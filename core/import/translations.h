// What the files of translations share.
#pragma once

#include <span>

#include "core/import/normal_forms.h"
#include "core/ir/tensor.h"

namespace tenon::source {

using Results = absl::StatusOr<Values>;

struct NamedTranslation {
  absl::string_view name;
  Translation translation;
};

// Each returns null if it has no translation for the name.
Translation FindIn(std::span<const NamedTranslation> entries, absl::string_view name);
Translation FindChloTranslation(absl::string_view name);
Translation FindDynamicTranslation(absl::string_view name);
Translation FindSizeTranslation(absl::string_view name);  // Those of arith among them.
Translation FindArithTranslation(absl::string_view name);

// Whether the op's translation can do without the sizes of its results.
bool InfersSizes(absl::string_view name);

template <Opcode kOpcode>
Results Renamed(Draft& draft) {
  return AddInNormalForm(draft, kOpcode);
}

// Expects this many operands, and one result.
absl::Status ExpectCounts(const Draft& draft, size_t operand_count);
// The same, and gives the operands, none of which may be a token.
absl::StatusOr<Tensors> ArraysOf(Draft& draft, size_t operand_count);
// The shape that NumPy would broadcast these to.
absl::StatusOr<Dims> BroadcastTogether(std::span<const Dims> shapes);

}  // namespace tenon::source
