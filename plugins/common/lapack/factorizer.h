// Runs a claimed op on the matrices of a batch, one at a time.
#pragma once

#include <cstddef>
#include <span>

#include "c_api/tenon_claims.h"

namespace tenon::plugin {

using HostBindings = std::span<const std::span<std::byte>>;

inline bool IsComplex(int32_t type) { return type == TENON_TYPE_C64 || type == TENON_TYPE_C128; }

// Factors the matrices from `first` up to `last` with LAPACK's `routine`. The scratch memory has
// room for a copy of the operand if NeedsScratch says so.
void Factor(void* routine, const TenonClaim& claim, HostBindings bindings, int64_t first,
            int64_t last);

// These routines destroy their input, and no result has its shape.
inline bool NeedsScratch(const TenonClaim& claim) {
  return claim.op == TENON_CLAIM_SVD || claim.op == TENON_CLAIM_SVD_BY_QR ||
         claim.op == TENON_CLAIM_SVD_BY_DIVISION || claim.op == TENON_CLAIM_EIG;
}

}  // namespace tenon::plugin
