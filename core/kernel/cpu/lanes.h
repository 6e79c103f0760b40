// Work across the lanes of vectors.
#pragma once

#include "core/kernel/ir/code.h"

namespace tenon::cpu {

// Whether a condition holds in any lane.
Reg AnyLane(Reg condition);

// Takes as many vectors as each has lanes, a power of two. Lane i of the result combines all lanes
// of vector i.
Reg CombineEachVector(Regs vectors, const std::function<Reg(Reg, Reg)>& combine);

}  // namespace tenon::cpu
