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

struct ExternalCall;

// Who can run such ops. Each function answers with an error that says why not, and may be empty.
// An op that `offer` finds OUT_OF_RANGE is refused, even if it has an expansion.
struct CallProviders {
  std::function<absl::StatusOr<TenonClaimTerms>(const TenonClaim& claim)> offer;
  std::function<absl::Status(const std::string& target)> find_function;
  std::function<bool(const TenonClaim& claim)> is_worth_offering;  // Or else core decides.
  // For calls that have one of `names`.
  std::function<absl::StatusOr<TenonClaimTerms>(const ExternalCall& call)> offer_call;
  std::vector<std::string> names;
  std::string libraries;  // What the answers to `offer` depend on.
  uint64_t ops = 0;       // Bit n is set if `libraries` speaks for TenonClaimOp n.
  int32_t epilogues = 0;
  bool uses_tf32 = false;  // Whether the library rounds the operands that it may.
};

inline constexpr uint64_t kClaimedDots =
    1 << TENON_CLAIM_DOT | 1 << TENON_CLAIM_INTEGER_DOT | 1 << TENON_CLAIM_FLOAT8_DOT;
inline constexpr uint64_t kClaimedConvolutions = 1 << TENON_CLAIM_CONVOLUTION |
                                                 1 << TENON_CLAIM_IMAGE_GRADIENT |
                                                 1 << TENON_CLAIM_FILTER_GRADIENT;
inline constexpr uint64_t kClaimedProducts = kClaimedDots | kClaimedConvolutions;

inline bool IsAmong(const TenonClaim& claim, uint64_t ops) { return (ops >> claim.op & 1) != 0; }

// Whether the target is one whose meaning is Tenon's to give.
bool IsReservedTarget(absl::string_view target);

// A claim, or a custom call that is bound: its arrays are as its function wants them in memory.
struct ExternalCall {
  std::string description;          // For messages.
  std::optional<TenonClaim> claim;  // Without its description.
  // The rest is for functions, and for claims of calls. Shapes are the program's, with their
  // layouts.
  std::string target;
  std::string config;
  std::string attributes;  // Packed.
  Shapes operands;
  Shapes results;
  // For each, the position of a result, then of the operand that it starts as a copy of.
  Dims aliases;
};

ExternalCall ExternalCallOf(const Op& bound);

// As it stands in a plan.
inline constexpr TenonClaim kClaimOfCall = {
    .struct_size = sizeof(TenonClaim), .op = TENON_CLAIM_CALL, .batch = 1, .rows = 1, .columns = 1};

Attributes AttributesOf(const TenonClaim& claim);

// Gives each shape its part of a call's `joined` layouts, or the row-major one if that is empty.
absl::StatusOr<Shapes> WithLayouts(Shapes shapes, const Dims& joined);

}  // namespace tenon
