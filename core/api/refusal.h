// Finds what in a program a plugin cannot compile.
#pragma once

#include "core/api/request.h"

namespace tenon {

// Given the error that generating the request's code gave, puts before it the ops and the source
// position of the first kernel that the plugin refuses. Any other kind of error stays as it is.
absl::Status NameRefusedOps(const Request& request, absl::Status error);

}  // namespace tenon
