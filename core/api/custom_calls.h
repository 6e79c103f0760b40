#pragma once

#include "core/passes/partition/split_call.h"
#include "core/runtime/backend.h"

namespace tenon {

// Asks the backend's provider of custom calls. Empty if that does not partition.
partition::CallSplitter SplitterOf(const Backend& backend);

}  // namespace tenon
