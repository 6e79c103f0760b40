// IEEE 754 arithmetic from integer operations, for what a device lacks or only approximates.
// A float is given and returned as its bits: an f32 as a U32, and an f64 as a U64.
#pragma once

#include "gpu_vulkan/spirv/builder.h"

namespace tenon::plugin::vulkan::soft {

Value Add(Value a, Value b);
Value Subtract(Value a, Value b);
Value Multiply(Value a, Value b);
Value Fma(Value a, Value b, Value c);
Value Divide(Value a, Value b);
Value Remainder(Value a, Value b);
Value Sqrt(Value a);
Value Floor(Value a);
Value Round(Value a);

Value Equal(Value a, Value b);
Value Less(Value a, Value b);
Value LessOrEqual(Value a, Value b);

// To the float whose bits have type `to`.
Value Resize(Value a, TenonType to);
Value FromInteger(Value integer, TenonType to);
// To an I64, or the same bits of a U64.
Value ToInteger(Value a);

}  // namespace tenon::plugin::vulkan::soft
