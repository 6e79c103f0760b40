// Lets a custom call's owner say what each partition runs in its place.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/passes/partition/grid.h"

namespace tenon::partition {

// Gets the call's operands and results as ports with tilings. An answer is as TenonCallProvider's.
using CallSplitter =
    std::function<absl::StatusOr<std::optional<Program>>(const Op& call, Program proposal)>;

struct SplitCall {
  Region body;  // On tiles.
  std::vector<Sharding> operands;
  std::vector<Sharding> results;
};

// `proposal` has no body. `manual` are the splits around the call.
absl::StatusOr<std::optional<SplitCall>> AskToSplit(const CallSplitter& splitter, Grid& grid,
                                                    const Splits& manual, const Op& call,
                                                    const SplitCall& proposal);

}  // namespace tenon::partition
