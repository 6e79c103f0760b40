#pragma once

#include "cpu/x86/generator.h"

namespace tenon::plugin::cpu::x86 {

// A listing of the functions, with a line for each that was declined that says why.
std::string Disassemble(const Processor& target, const TenonModule& module,
                        const Generated& generated);

}  // namespace tenon::plugin::cpu::x86
