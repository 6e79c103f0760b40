#pragma once

#include "core/base/status.h"
#include "core/import/read_program.h"
#include "core/import/source_module.h"
#include "core/ir/program.h"

namespace tenon::source {

// Builds the graph of the entry function, chosen as ReadProgram says, and of all that it calls.
absl::StatusOr<Program> Import(const Module& module, absl::string_view source_name,
                               absl::string_view entry, const ArgumentSizes& sizes);

}  // namespace tenon::source
