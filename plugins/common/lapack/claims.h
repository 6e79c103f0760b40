// The factorisations that plugins hand to LAPACK.
#pragma once

#include "c_api/tenon_claims.h"
#include "common/lapack/factorizer.h"
#include "common/lapack/lapack.h"

namespace tenon::plugin {

// Throws a Failure to decline.
void Claim(Lapack& lapack, const TenonClaim& claim, TenonClaimTerms& terms);

void ExecuteClaim(const TenonHost& host, Lapack& lapack, const TenonClaim& claim,
                  HostBindings bindings);

}  // namespace tenon::plugin
