// Evaluates kernel instructions on constants.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "c_api/tenon_kernel.h"
#include "core/ir/element_type.h"

namespace tenon {

// A constant is held as its bits, extended with zeros.
uint64_t TruncateBits(ElementType type, uint64_t bits);
int64_t SignedValue(ElementType type, uint64_t bits);

// The result of an opcode from ADD to BITCAST, other than SELECT, on operands of type `from`.
// Empty where the opcode promises no value, and for the few that are not worth folding.
std::optional<uint64_t> Fold(TenonOpcode opcode, ElementType from, ElementType to,
                             std::span<const uint64_t> operands);

}  // namespace tenon
