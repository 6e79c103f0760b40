// Quotients and remainders that a CPU has no vector instruction for, by its division of floats.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon::math {

// C's a / b and a % b, where b is not 0 and the quotient does not overflow.
Reg Quotient(Reg a, Reg b);
Reg Remainder(Reg a, Reg b);

// C's fmod.
Reg FloatRemainder(Reg a, Reg b);

}  // namespace tenon::math
