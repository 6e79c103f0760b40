#pragma once

#include "core/passes/partition/split_call.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

// What a provider said of each custom call that it was asked about, in order.
using SplitAnswers = std::vector<std::optional<Program>>;

// Asks the backend's provider, and adds to `answers`. Empty if that does not partition.
partition::CallSplitter SplitterOf(const Backend& backend, SplitAnswers& answers);
// Gives the same answers again.
partition::CallSplitter Repeating(const SplitAnswers& answers);

}  // namespace tenon
