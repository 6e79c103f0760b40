// Offers a plugin dots and convolutions, with their epilogues.
#pragma once

#include "core/ir/ops/external_call.h"

namespace tenon {

// Leaves the graph's regions as they are.
absl::StatusOr<Region> ClaimProducts(const Graph& graph, const CallProviders& providers,
                                     bool allow_tf32);

}  // namespace tenon
