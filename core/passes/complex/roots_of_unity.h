// Constant tables of exp(-2 pi i * power / order), with the type and the builder of `like`.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/passes/complex/complex.h"

namespace tenon {

// `dims` has one or two axes. `power` gives a number below `order` for each row and column.
Parts RootsOfUnity(Tensor like, int64_t order, const Dims& dims,
                   absl::FunctionRef<int64_t(int64_t row, int64_t column)> power);

// [order, 2]: the real and imaginary parts of every power in turn.
Tensor InterleavedRootsOfUnity(Tensor like, int64_t order);

}  // namespace tenon
