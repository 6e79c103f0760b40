// Prepares a function for the allocation of its registers.
#pragma once

#include "cpu/x86/machine.h"

namespace tenon::plugin::cpu::x86 {

// Drops the instructions whose results nothing reads, so that lowering may offer a value in several
// forms. Then gives each innermost loop its own copy of all that it only reads. A copy can have a
// register for just that loop, wherever its original lies.
void Tidy(Function& function);

}  // namespace tenon::plugin::cpu::x86
