// Loaded kernels, and the commands that run them.
#pragma once

#include <optional>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "cpu/linker.h"
#include "cpu/object_files.h"
#include "executor/kernel.h"

struct TenonProgram {
  struct Kernel {
    KernelFunction* function;  // Null for a subroutine.
    uint64_t binding_count;
    uint64_t scratch_bytes;
  };

  explicit TenonProgram(const tenon::plugin::cpu::ObjectFiles& files);

  tenon::plugin::cpu::MappedCode direct_code;
  std::optional<tenon::plugin::cpu::LinkedCode> linked_code;
  std::vector<Kernel> kernels;
};

namespace tenon::plugin::cpu {

// Returns when all commands are done. `program` may be null if they are all copies.
void Execute(TenonBackend& backend, const TenonProgram* program, const TenonSegment& segment);

}  // namespace tenon::plugin::cpu
