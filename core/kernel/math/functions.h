// Math functions of f32 and f64 registers. docs/numerics.md gives their error bounds.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon::math {

Reg Exp(Reg x);
Reg Exp2(Reg x);
Reg Expm1(Reg x);
Reg Logistic(Reg x);
Reg Tanh(Reg x);
Reg Erf(Reg x);

Reg Log(Reg x);
Reg Log2(Reg x);
Reg Log1p(Reg x);
Reg Pow(Reg x, Reg y);
Reg Cbrt(Reg x);

// These three take scratch memory for huge arguments, so subroutines cannot use them.
Reg Sin(Reg x);
Reg Cos(Reg x);
Reg Tan(Reg x);
Reg Atan2(Reg y, Reg x);

}  // namespace tenon::math
