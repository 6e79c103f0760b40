// Where in a function each register holds a value that is still needed.
#pragma once

#include <vector>

#include "cpu/x86/machine.h"
#include "llvm/ADT/SmallVector.h"

namespace tenon::plugin::cpu::x86 {

// Each instruction has two moments: it reads at the first, and writes at the second.
inline int ReadMoment(size_t instruction) { return 2 * static_cast<int>(instruction); }
inline int WriteMoment(size_t instruction) { return ReadMoment(instruction) + 1; }

// The moments from `begin` up to `end`.
struct Span {
  int begin;
  int end;
};
using Lifetime = llvm::SmallVector<Span, 2>;  // In order.

// By register. A constant has none.
std::vector<Lifetime> LifetimesOf(const Function& function);

}  // namespace tenon::plugin::cpu::x86
