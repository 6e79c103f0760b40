#pragma once

#include "core/base/status.h"
#include "core/import/source_module.h"

namespace tenon::source {

bool IsBytecode(absl::string_view bytes);

// Reads a StableHLO portable artifact into an empty module.
absl::Status ReadBytecode(absl::string_view bytes, absl::string_view source_name, Module& module);

}  // namespace tenon::source
