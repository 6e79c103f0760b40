// Recognises the matrix ops that plugins can claim.
#pragma once

#include <vector>

#include "c_api/tenon_claims.h"
#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon {

struct Factorization {
  TenonClaim claim;  // In f32 where the op has narrower floats.
  // As the claim has them, with one batch axis.
  Shapes operands;
  Shapes results;
  bool is_expanded;  // The op names the method of its expansion, so it is offered to no plugin.
};

bool IsFactorizationTarget(absl::string_view target);
// Small Cholesky factorisations and triangular solves do not count: they do better as kernels.
bool IsFactorization(const Op& op);
// For an op that is one, or would be if it were larger. Fails if its shapes do not suit its target.
absl::StatusOr<Factorization> FactorizationOf(const Op& op);

// What such an op or a tenon.factor computes, without a check of its shapes.
TenonClaim MatrixClaimOf(const Op& op);

absl::StatusOr<Shapes> ResultsOfFactor(const Op& op);
// Whether tenon.factor can stand for the claim.
bool HasFactorOp(const TenonClaim& claim);

// How many pivots or reflectors a factorisation takes in turn, or a solve unknowns.
int64_t StepsOf(const TenonClaim& claim);
double FlopsOf(const TenonClaim& claim);  // Roughly.

}  // namespace tenon
