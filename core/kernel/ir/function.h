// Scheduled kernels, in the flat form that plugins read.
#pragma once

#include <string>
#include <vector>

#include "c_api/tenon_kernel.h"

namespace tenon {

// Owns what a TenonFunction points to.
struct Function {
  std::string name;
  std::vector<TenonInstruction> instructions;
  std::vector<int32_t> operands;
  bool is_subroutine = false;
  int binding_count = 0;
  int argument_count = 0;
  int group_size = 0;
  int64_t shared_bytes = 0;
  TenonEffort effort = TENON_EFFORT_FULL;

  TenonFunction View() const;
};

// One instruction per line, indented by block.
std::string Print(const Function& function);

}  // namespace tenon
