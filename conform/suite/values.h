// Operands for the cases of opcodes, as bits.
#pragma once

#include "conform/direct/device.h"

namespace tenon::test {

// The values of a type at which arithmetic tends to go wrong, and some ordinary ones.
Words EdgeValues(ElementType type);

// Ordinary values, which differ by `seed`.
Words AnyValues(ElementType type, size_t count, uint64_t seed);

// "-1.5 (0xbfc00000)"
std::string DescribeBits(ElementType type, uint64_t bits);

}  // namespace tenon::test
