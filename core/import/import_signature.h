// Flattens tuples, and reads what a function's attributes say of its parameters and results.
#pragma once

#include "core/base/status.h"
#include "core/import/sharding/shardings.h"
#include "core/import/source_module.h"
#include "core/ir/program.h"

namespace tenon::source {

// Appends the arrays and tokens in `type`, or says why it is not supported.
absl::Status AppendLeaves(const Type& type, Shapes& leaves);

// The result types that a function declares. Null if it declares none.
const std::vector<const Type*>* ResultTypesOf(const Operation& function);

// Takes a function that has been imported without an error.
absl::StatusOr<Signature> ImportSignature(const Module& module, const Operation& function,
                                          const Graph& graph, const Shardings& shardings);

}  // namespace tenon::source
