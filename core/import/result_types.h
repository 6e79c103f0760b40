// The results that ops and functions declare, against those that the importer builds.
#pragma once

#include <vector>

#include "core/base/status.h"
#include "core/import/source_module.h"

namespace tenon::source {

// As AppendLeaves, but the type of a result may leave sizes to be inferred.
absl::Status AppendResultLeaves(const Type& type, Shapes& leaves);

absl::Status ExpectResults(const Shapes& declared, const Values& results);

// For an op that cannot infer sizes.
absl::Status ExpectStaticResults(const Module& module, const Operation& op);

}  // namespace tenon::source
