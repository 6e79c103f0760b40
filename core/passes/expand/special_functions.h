// Functions that kernels have no instructions for, in terms of those that they have.
#pragma once

#include <optional>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// Expands one of chlo's functions of real operands. Nothing, for any other op.
std::optional<Tensor> ExpandSpecialFunction(Opcode opcode, const Tensors& operands,
                                            const Target& target);

// These take f64, and the last two also f32. `precision` is the relative error that the caller can
// afford.
Tensor Sinh(Tensor x);
Tensor Cosh(Tensor x);
Tensor Asinh(Tensor x);
Tensor Erfc(Tensor x, double precision);
Tensor NarrowErfc(Tensor x, double precision);  // For an x, and a result, of at most 32 bits.
Tensor ErfInv(Tensor x, double precision);
Tensor BesselI1e(Tensor x, double precision);
Tensor Lgamma(Tensor x, double precision);
Tensor Digamma(Tensor x);
Tensor Zeta(Tensor s, Tensor q, double precision);
Tensor Polygamma(Tensor n, Tensor x, double precision);

// The magnitude of `x` with the sign bit of `sign`.
Tensor CopySign(Tensor x, Tensor sign);
inline Tensor Exp(Tensor x) { return Apply(Opcode::kExp, {x}); }
inline Tensor Expm1(Tensor x) { return Apply(Opcode::kExpm1, {x}); }
inline Tensor Log(Tensor x) { return Apply(Opcode::kLog, {x}); }
inline Tensor Log1p(Tensor x) { return Apply(Opcode::kLog1p, {x}); }
inline Tensor Sin(Tensor x) { return Apply(Opcode::kSin, {x}); }
inline Tensor Cos(Tensor x) { return Apply(Opcode::kCos, {x}); }
inline Tensor Atan2(Tensor y, Tensor x) { return Apply(Opcode::kAtan2, {y, x}); }
inline Tensor Select(Tensor condition, double a, Tensor b) {
  return Select(condition, SplatLike(b, a), b);
}

}  // namespace tenon
