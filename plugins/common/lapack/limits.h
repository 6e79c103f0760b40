// How large a matrix LAPACK can take. It counts rows, columns and workspaces in 32 bits, but not
// the elements of a matrix.
#pragma once

#include "c_api/tenon_claims.h"

namespace tenon::plugin {

bool FitsInLapack(const TenonClaim& claim);

}  // namespace tenon::plugin
