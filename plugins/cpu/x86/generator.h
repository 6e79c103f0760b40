// Writes x86-64 code for kernels directly, many times faster than LLVM does. Core has optimised
// them already, so what is left is to pick instructions and registers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "cpu/target.h"

namespace tenon::plugin::cpu::x86 {

struct Generated {
  struct Function {
    uint64_t entry;  // Like the next, an offset in `code`.
    uint64_t end;
    uint64_t scratch_bytes;
  };

  std::string code;  // It needs no linking, only a start at a multiple of 64.
  // By position in the module. Nothing for a function that is left to LLVM, and then why.
  std::vector<std::optional<Function>> functions;
  std::vector<std::string> reasons;
};

// Whether the processor has AVX2 or AVX-512, with all that usually comes with those.
bool Supports(const Processor& target);

// Its subroutines can be called only from its own kernels.
Generated Generate(const TenonHost& host, const Processor& target, const TenonModule& module);

}  // namespace tenon::plugin::cpu::x86
