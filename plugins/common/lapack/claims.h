// The factorisations that plugins hand to LAPACK.
#pragma once

#include <functional>

#include "c_api/tenon_claims.h"
#include "common/lapack/factorizer.h"
#include "common/lapack/lapack.h"

namespace tenon::plugin {

// Throws a Failure to decline.
void Claim(Lapack& lapack, const TenonClaim& claim, TenonClaimTerms& terms);

void ExecuteClaim(const TenonHost& host, Lapack& lapack, const TenonClaim& claim,
                  HostBindings bindings);

// Runs a command's claim on copies of memory that the host cannot address. The operand is ready.
void ExecuteClaimOnCopies(const TenonHost& host, Lapack& lapack, const TenonSegment& segment,
                          const TenonCommand& command,
                          const std::function<void(const TenonBinding&, void*)>& read,
                          const std::function<void(const void*, const TenonBinding&)>& write);

// Core has no kernels for these, so a GPU's plugin leaves them to the host.
inline constexpr uint64_t kOpsWithoutKernels =
    1 << TENON_CLAIM_EIG | 1 << TENON_CLAIM_SCHUR | 1 << TENON_CLAIM_SVD_BY_QR |
    1 << TENON_CLAIM_SVD_BY_DIVISION | 1 << TENON_CLAIM_EIGH_BY_REDUCTION;
inline constexpr uint64_t kFactorizations = ((1 << TENON_CLAIM_DOT) - 1) | kOpsWithoutKernels;

}  // namespace tenon::plugin
