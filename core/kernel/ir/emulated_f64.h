// f64 arithmetic for a device that lacks the type, from operations on 64-bit integers.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon {

// What an opcode from ADD to BITCAST gives, with the same bits as a device's own f64 would give,
// NaNs apart. Returns nothing if it does no arithmetic on f64. The operands have equal lanes.
Reg EmulateF64(TenonOpcode opcode, ElementType type, const Regs& operands);

// All that is then left of f64 only moves its bits, which a U64 does as well.
void HoldF64AsBits(Function& function);

}  // namespace tenon
