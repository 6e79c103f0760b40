// What the expansions of matrix ops share. They work on stacks: [batch, rows, columns].
#pragma once

#include "core/ir/tensor.h"

namespace tenon::matrices {

inline constexpr int64_t kRows = 1;
inline constexpr int64_t kColumns = 2;

Tensor SquaredMagnitude(Tensor x);
// Multiplies by real numbers, which are stretched to fit.
Tensor Scale(Tensor x, Tensor factors);

inline Tensor Transposed(Tensor x) { return Transpose(x, {0, kColumns, kRows}); }
inline Tensor Adjoint(Tensor x) { return Conjugate(Transposed(x)); }
inline Tensor Times(Tensor a, Tensor b) { return Dot(a, b, {{0}, {0}, {kColumns}, {kRows}}); }
inline Tensor Stretch(Tensor x, const Dims& dims) { return Broadcast(x, dims, Sequence(3)); }
// Reduces `axes` to size 1.
Tensor Collapse(Tensor x, Opcode opcode, const Dims& axes);
// A power of two near the largest magnitude along `axes`, by which one can divide exactly.
Tensor ScaleOf(Tensor x, const Dims& axes);

// Each element's row or column number, and the same counted from the scalar `origin`.
Tensor Positions(Tensor x, int64_t axis);
Tensor Offsets(Tensor x, int64_t axis, Tensor origin);
Tensor OnDiagonal(Tensor x);
Tensor IdentityLike(Tensor x);
// `x` where the condition holds, and zero elsewhere.
inline Tensor Where(Tensor condition, Tensor x) { return Select(condition, x, SplatLike(x, 0)); }

// One row or column.
Tensor LineAt(Tensor x, int64_t axis, Tensor position);
Tensor WithLineAt(Tensor x, int64_t axis, Tensor position, Tensor line);

}  // namespace tenon::matrices
