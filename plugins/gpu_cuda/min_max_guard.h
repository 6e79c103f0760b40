// Works around a family of faults in NVIDIA's assembler.
#pragma once

#include <string>
#include <string_view>

namespace tenon::plugin::cuda {

// From sm_90 on, the assembler merges an integer minimum or maximum with the negation, sum, minimum
// or maximum that feeds it, and versions 12 to 13.4 get some of those merges wrong: max(abs(x), y)
// becomes max(x, y). This gives LLVM's PTX with an identity between the two, which it cannot see
// through. Every target needs that, since a newer GPU's driver assembles older PTX too.
std::string GuardMinimaAndMaxima(std::string_view ptx);

}  // namespace tenon::plugin::cuda
