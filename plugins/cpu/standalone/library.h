// Compiles a whole program to a static library: its kernels, its tables, the walker and the pool.
#pragma once

#include "c_api/tenon_standalone.h"
#include "cpu/target.h"

namespace tenon::plugin::cpu {

void CompileLibrary(const TenonHost& host, const Processor& target,
                    const TenonStandaloneProgram& program, const TenonCompileOutput& library,
                    const TenonCompileOutput& header);

}  // namespace tenon::plugin::cpu
