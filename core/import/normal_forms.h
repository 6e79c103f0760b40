// Builds source ops in the normal forms of the op table.
#pragma once

#include <unordered_map>

#include "core/base/status.h"
#include "core/import/source_module.h"
#include "core/ir/tensor.h"

namespace tenon::source {

// An op on its way into a graph. `op` has all but its opcode: flattened operands and result shapes,
// attributes, regions and location.
struct Draft {
  const Operation& source;
  Op op;
  Builder& builder;
};

// Adds the op as `opcode`: without the attributes that are not its own, with defaults filled in,
// and with operands of the normal form's types and dimensions. Errors of shape inference are left
// in the builder.
absl::StatusOr<Values> AddInNormalForm(Draft& draft, Opcode opcode);

// How to build the op of this name, which the op table lacks. Null if it is not supported.
using Translation = absl::StatusOr<Values> (*)(Draft& draft);
Translation FindTranslation(absl::string_view name);
// The same for a composite or custom call that stands for a known op. Null for any other op.
Translation FindCallTranslation(const Operation& call);

using Copies = std::unordered_map<const Op*, Values>;
// Builds `value` anew in another graph. Null if it depends on more than constants.
Value Recompute(Builder& builder, const Value& value, Copies& copies, int depth = 0);

// Whether `dims` are the declared ones, where those are not dynamic.
bool Refines(const Dims& dims, const Dims& declared);

}  // namespace tenon::source
