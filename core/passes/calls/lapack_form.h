// For libraries that leave the results of a factorisation as LAPACK does.
#pragma once

#include "c_api/tenon_claims.h"
#include "core/ir/tensor.h"

namespace tenon {

inline bool HasLapackForm(const TenonClaim& claim) {
  return claim.op == TENON_CLAIM_LU || claim.op == TENON_CLAIM_CHOLESKY ||
         claim.op == TENON_CLAIM_EIGH || claim.op == TENON_CLAIM_SVD;
}

// The results that the claim's op promises. `call` gives the library's, and after them `info`.
Tensors CallInLapackForm(const TenonClaim& claim, Tensor matrices,
                         const std::function<Tensors(Tensor)>& call);

}  // namespace tenon
