// Offers a plugin attention: a product, a softmax along its keys, and a second product.
#pragma once

#include "core/ir/ops/external_call.h"

namespace tenon {

absl::StatusOr<Region> BindAttention(const Graph& graph, const CallProviders& providers,
                                     bool allow_tf32);

}  // namespace tenon
