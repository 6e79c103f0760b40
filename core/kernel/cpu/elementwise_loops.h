// Loops that compute and store each element of some arrays by itself.
#pragma once

#include "core/kernel/cpu/nest.h"

namespace tenon::cpu {

struct Elements {
  Dims dims;  // Of the loops, with the row's.
  std::vector<ElementType> types;
  // These take whole indices. There is a value for each type, which `store` gets as it is stored.
  std::function<Regs(Nest&, const Indices&)> compute;
  std::function<void(Nest&, const Indices&, const Regs&)> store;
};

// Returns the number of tasks.
int64_t EmitElements(Nest& nest, const Elements& elements);

}  // namespace tenon::cpu
