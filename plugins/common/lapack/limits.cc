#include "common/lapack/limits.h"

#include <algorithm>

#include "common/lapack/factorizer.h"

namespace tenon::plugin {
namespace {

// No routine works on wider panels, and QR uses none if a side is no longer than this.
constexpr double kPanel = 64;

// A bound on the longest workspace that the routine asks for or computes an offset in.
double LongestWorkspace(const TenonClaim& claim) {
  const auto m = static_cast<double>(claim.rows);
  const auto n = static_cast<double>(claim.columns);
  const double k = std::min(m, n);
  const bool has_vectors = (claim.flags & TENON_CLAIM_VECTORS) != 0;
  const bool is_full = has_vectors && (claim.flags & TENON_CLAIM_FULL) != 0;
  // An SVD first shortens a long side to k, unless the side is less than twice that.
  const double svd_panels = kPanel * (4 * k + (is_full ? std::max(m, n) : 0));
  switch (static_cast<TenonClaimOp>(claim.op)) {
    case TENON_CLAIM_QR:
    case TENON_CLAIM_PIVOTED_QR:
    case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
      return (k > kPanel ? kPanel : 3) * (n + 1);
    case TENON_CLAIM_EIGH:
    case TENON_CLAIM_EIGH_BY_REDUCTION:
      return 2 * n * n + 6 * n + 1;
    case TENON_CLAIM_SVD:
    case TENON_CLAIM_SVD_BY_DIVISION:
      return svd_panels + (!has_vectors ? 0 : IsComplex(claim.type) ? 6 : 4) * k * k;
    case TENON_CLAIM_SVD_BY_QR:  // It asks itself whether two copies of the matrix would fit.
      return svd_panels + (has_vectors ? 2 * m * n : 0);
    case TENON_CLAIM_EIG:
    case TENON_CLAIM_SCHUR:
    case TENON_CLAIM_HESSENBERG:
    case TENON_CLAIM_TRIDIAGONAL:
      return 3 * kPanel * n;
    default:
      return 0;
  }
}

}  // namespace

bool FitsInLapack(const TenonClaim& claim) {
  return std::max(claim.rows, claim.columns) <= INT32_MAX && LongestWorkspace(claim) <= INT32_MAX;
}

}  // namespace tenon::plugin
