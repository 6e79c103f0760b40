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
  std::vector<Shape> operands;
  std::vector<Shape> results;
  bool is_expanded;  // The op names the method of its expansion, so it is offered to no plugin.
};

bool IsFactorizationTarget(absl::string_view target);
// Small Cholesky factorisations and triangular solves do not count: they do better as kernels.
bool IsFactorization(const Op& op);
// For an op that is one. Fails if its shapes do not suit its target.
absl::StatusOr<Factorization> FactorizationOf(const Op& op);

double FlopsOf(const TenonClaim& claim);  // Roughly.

}  // namespace tenon
