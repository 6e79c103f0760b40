// Floats narrower than f32, which registers hold as f32. Agrees with EncodeFloat and DecodeFloat.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon::math {

// Between a narrow float's bits, in a u32, and a value that it can represent.
Reg DecodeNarrow(Reg bits, ElementType type);
Reg EncodeNarrow(Reg value, ElementType type);

// The value of `type` nearest to a register of any type, rounded only once.
Reg RoundToNarrow(Reg value, ElementType type);

// stablehlo.reduce_precision on the bits of a float in an IEEE `format`.
Reg ReducePrecision(Reg bits, const FloatFormat& format, int64_t exponent_bits,
                    int64_t mantissa_bits);

}  // namespace tenon::math
