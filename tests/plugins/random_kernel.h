// Makes kernels of random instructions, whose results are defined to the last bit.
#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel/ir/function.h"

namespace tenon::test {

// Binding 0 is the input, which may hold any bytes, and binding 1 the output.
inline constexpr int kBytesOfRandomInput = 1 << 15;
inline constexpr int kBytesOfRandomOutput = 1 << 21;

// A subroutine, and then a kernel that calls it.
std::vector<Function> RandomKernel(uint64_t seed);

// Scalar code that is short of registers.
Function CrowdedKernel(uint64_t seed);

}  // namespace tenon::test
