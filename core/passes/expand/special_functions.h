// Functions that kernels have no instructions for, in terms of those that they have.
#pragma once

#include <optional>

#include "core/ir/tensor.h"
#include "core/target/target.h"

namespace tenon {

// Expands one of chlo's functions of real operands. Nothing, for any other op.
std::optional<Tensor> ExpandSpecialFunction(Opcode opcode, const Tensors& operands,
                                            const Target& target);

// These take f64 or f32. `precision` is the relative error that the caller can afford.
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
inline Tensor Sinh(Tensor x) { return Apply(Opcode::kSinh, {x}); }
inline Tensor Cosh(Tensor x) { return Apply(Opcode::kCosh, {x}); }
inline Tensor Asinh(Tensor x) { return Apply(Opcode::kAsinh, {x}); }
inline Tensor Fma(Tensor a, Tensor b, Tensor c) { return Apply(Opcode::kFma, {a, b, c}); }
inline Tensor Atan2(Tensor y, Tensor x) { return Apply(Opcode::kAtan2, {y, x}); }
inline Tensor Select(Tensor condition, double a, Tensor b) {
  return Select(condition, SplatLike(b, a), b);
}

}  // namespace tenon
