#pragma once

#include <map>

#include "core/base/status.h"
#include "core/ir/program.h"

namespace tenon {
namespace source {

class Module;

// Reads text or a portable artifact, without importing it.
absl::Status ReadStableHlo(absl::string_view bytes, absl::string_view source_name, Module& module);

}  // namespace source

// By position among the entry's flattened parameters. Only those of dynamic size need any.
using ArgumentSizes = std::map<int64_t, Dims>;

// Reads StableHLO text, a portable artifact or HLO text, told apart by content. Errors name
// `source_name` with line and column. The entry is the function `entry` if given, else @main or the
// only one, or HLO's ENTRY.
absl::StatusOr<Program> ReadProgram(absl::string_view bytes, absl::string_view source_name,
                                    absl::string_view entry = {}, const ArgumentSizes& sizes = {});

}  // namespace tenon
