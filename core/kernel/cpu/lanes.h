// Work across the lanes of vectors.
#pragma once

#include "core/kernel/emit/emitter.h"

namespace tenon::cpu {

// The lanes of so many registers, or 1 on a device without vectors.
int LanesOfRegisters(const Emitter& emitter, ElementType type, int registers);

// Whether a condition holds in any lane.
Reg AnyLane(Reg condition);

// Takes as many vectors as each has lanes, a power of two. Lane i of the result combines all lanes
// of vector i.
Reg CombineEachVector(Regs vectors, const std::function<Reg(Reg, Reg)>& combine);

}  // namespace tenon::cpu
