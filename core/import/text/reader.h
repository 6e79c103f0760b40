#pragma once

#include "core/base/status.h"
#include "core/import/source_module.h"

namespace tenon::source {

// Reads MLIR text, with ops in their generic or their pretty form, into an empty module.
absl::Status ReadText(absl::string_view text, absl::string_view source_name, Module& module);

}  // namespace tenon::source
