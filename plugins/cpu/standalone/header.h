#pragma once

#include <string>

#include "cpu/standalone/runtime.h"

namespace tenon::plugin::cpu {

// The C header of a standalone library. `cpu` is LLVM's name for its target.
std::string WriteHeader(const TenonStandaloneProgram& program, const std::string& cpu,
                        const ScratchLayout& scratch);

}  // namespace tenon::plugin::cpu
