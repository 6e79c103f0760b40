// Elementwise graph ops as kernel instructions, for every element type but complex.
#pragma once

#include "core/ir/graph.h"
#include "core/kernel/ir/code.h"

namespace tenon {

// The type that holds an element in registers: f32 for narrow floats (always holding a value that
// the narrow type can represent), i8 or u8 for narrow integers (extended), else the type itself.
ElementType RegisterType(ElementType type);
// The type to load and store it as: an unsigned integer of its size, if it has no kernel type.
ElementType StorageType(ElementType type);

Reg FromStorage(Reg stored, ElementType type);
Reg ToStorage(Reg value, ElementType type);

// stablehlo.convert. `value` need not be representable in `from` if that is a narrow float.
Reg EmitConvert(Reg value, ElementType from, ElementType to);

// Any op of kind kElementwise, or a bitcast between types of one width. Operands are scalars or
// have equal lanes. Null if the op has no instructions for its type.
Reg EmitElementwise(const Op& op, const Regs& operands);

}  // namespace tenon
