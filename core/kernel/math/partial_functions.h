// Cheaper forms of math functions for part of their domain, from which other functions are built.
#pragma once

#include "core/kernel/math/float_ops.h"

namespace tenon::math {

// With the digits of an f32, |x| must be below 700.
Reg ExpTo(Digits digits, Reg x);
// Any other x, such as a NaN, gives a finite number.
Reg LogOfPositiveNormal(Digits digits, Reg x);

// For |x| of at most a few turns.
Reg SinOfSmall(Reg x);
Reg CosOfSmall(Reg x);

}  // namespace tenon::math
