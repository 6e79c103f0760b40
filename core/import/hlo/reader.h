// Reads XLA's HLO text.
#pragma once

#include <string>

#include "core/base/status.h"
#include "core/import/source_module.h"

namespace tenon::source {

bool IsHlo(absl::string_view text);

// Makes a function of each computation, and returns the name of the entry.
absl::StatusOr<std::string> ReadHlo(absl::string_view text, absl::string_view source_name,
                                    Module& module);

}  // namespace tenon::source
