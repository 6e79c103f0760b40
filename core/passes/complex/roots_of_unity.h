// Constant tables of exp(-2 pi i * power / order), with the type and the builder of `like`.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/passes/complex/complex.h"

namespace tenon {

// `dims` has one or two axes. `power` gives a number below `order` for each row and column. The
// parts are views of one constant, so interleaving them costs nothing.
Parts RootsOfUnity(Tensor like, int64_t order, const Dims& dims,
                   absl::FunctionRef<int64_t(int64_t row, int64_t column)> power);

}  // namespace tenon
