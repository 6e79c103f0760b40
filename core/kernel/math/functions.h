// Math functions of f32 and f64 registers. docs/numerics.md gives their error bounds.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon::math {

Reg Exp(Reg x);
Reg Exp2(Reg x);
Reg Expm1(Reg x);
Reg Logistic(Reg x);
Reg Sinh(Reg x);
Reg Cosh(Reg x);
Reg Tanh(Reg x);
Reg Erf(Reg x);

Reg Log(Reg x);
Reg Log2(Reg x);
Reg Log1p(Reg x);
Reg Asinh(Reg x);
Reg Acosh(Reg x);
Reg Atanh(Reg x);
Reg Pow(Reg x, Reg y);
Reg Cbrt(Reg x);

Reg Sin(Reg x);
Reg Cos(Reg x);
Reg Tan(Reg x);
Reg Asin(Reg x);
Reg Acos(Reg x);
Reg Atan2(Reg y, Reg x);

Reg Erfc(Reg x);
Reg ErfInv(Reg x);
Reg BesselI1e(Reg x);
Reg Lgamma(Reg x);
Reg Digamma(Reg x);

}  // namespace tenon::math
