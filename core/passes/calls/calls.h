// The passes that hand custom calls and large ops to those who run them outside kernels.
#pragma once

#include "core/ir/ops/external_call.h"
#include "core/target/target.h"

namespace tenon {

// Gives each such op to its provider, or else expands or refuses it. A factorisation that a kernel
// does better becomes a tenon.factor. Afterwards every custom call is bound: its arrays are as the
// provider wants them in memory.
absl::StatusOr<Region> BindCalls(const Graph& graph, const CallProviders& providers,
                                 const Target& target);
bool ConcernsBindCalls(const Op& op);

// Whether the op is the call of a composite that the plugin takes.
bool IsClaimedComposite(const CallProviders& providers, const Op& op);

// Offers each large dot and convolution of real numbers, and binds those that are
// taken, with their epilogues. The other dots round their operands wherever the library would have.
absl::StatusOr<Region> BindDots(const Graph& graph, const CallProviders& providers,
                                bool allow_tf32);

// Bit n is set if the graph is worth offering TenonClaimOp n for.
uint64_t OpsToOffer(const Graph& graph, const CallProviders& providers);

}  // namespace tenon
