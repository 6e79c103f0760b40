// Converts the attributes of a source op to the IR's.
#pragma once

#include "core/base/status.h"
#include "core/import/source_module.h"
#include "core/ir/ops/attributes.h"

namespace tenon::source {

// The IR's attribute that a source op has under this name, if it is read as it stands.
std::optional<Attr> KeyNamed(absl::string_view name);

// Attributes that mean nothing to Tenon, such as hints and metadata, are left out.
absl::StatusOr<Attributes> ImportAttributes(const Dictionary& attributes);

// The type in which a dot's algorithm multiplies, if that is one product of f16, bf16 or tf32.
std::optional<ElementType> FactorTypeOfAlgorithm(const Dictionary& attributes);

// Whether the name is one that ImportAttributes reads, or another that the specification has.
bool IsKnownAttribute(absl::string_view name);

// The integers of a list, a list of lists or an array, in order.
absl::StatusOr<Dims> IntsOf(const Attribute& attribute, absl::string_view name);
absl::StatusOr<Dims> IntsOf(const Literal& array, absl::string_view name);

// Sets padding_low and padding_high from pairs of them.
absl::Status SetPadding(const Dims& pairs, Attributes& attrs);

// The text of a string, or the value of an integer. The fallback if `name` is not there.
absl::string_view FindString(const Dictionary& attributes, absl::string_view name);
int64_t FindInt(const Dictionary& attributes, absl::string_view name, int64_t fallback);

}  // namespace tenon::source
