// Ops that run outside kernels: custom calls, and the ops that a plugin claims.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "c_api/tenon_claims.h"
#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

// Where a custom call keeps its aliases: for each, the position of a result, then of an operand.
inline constexpr Attr kAliases = Attr::kStartIndexMap;

// Who can run such ops. Each function answers with an error that says why not, and may be empty.
// An op that `offer` finds OUT_OF_RANGE is refused, even if it has an expansion.
struct CallProviders {
  std::function<absl::StatusOr<TenonClaimTerms>(const TenonClaim& claim)> offer;
  std::function<absl::Status(const std::string& target)> find_function;
  std::string libraries;  // What the answers to `offer` depend on.
  bool offers_dots = false;
  bool uses_tf32 = false;  // Whether the library rounds the operands that it may.
};

// Gives each such op to its provider, or else expands or refuses it. Afterwards every custom call
// is bound: its arrays are as the provider wants them in memory.
absl::StatusOr<Region> BindCalls(const Graph& graph, const CallProviders& providers);

// Offers each large dot of real floats, and binds those that are taken. The others round their
// operands wherever the library would have.
absl::StatusOr<Region> BindDots(const Graph& graph, const CallProviders& providers,
                                bool allow_tf32);

// Bit n is set if the graph is worth offering TenonClaimOp n for.
uint64_t OpsToOffer(const Graph& graph);

// Whether the target is one whose meaning is Tenon's to give.
bool IsReservedTarget(absl::string_view target);

// A bound call, whose last result is its scratch memory if it is a claim.
struct ExternalCall {
  std::string description;          // For messages.
  std::optional<TenonClaim> claim;  // Without its description.
  // The rest is for functions. Shapes are the program's, with their layouts.
  std::string target;
  std::string config;
  std::string attributes;  // Packed.
  std::vector<Shape> operands;
  std::vector<Shape> results;
  Dims aliases;  // As in kAliases. Such a result starts as a copy of its operand.
};

ExternalCall ExternalCallOf(const Op& bound);

}  // namespace tenon
