// Estimates how many simple instructions one thread of a kernel executes. It errs on the high side.
#pragma once

#include <vector>

#include "c_api/tenon_kernel.h"

namespace tenon::plugin::vulkan {

class StepCounter {
 public:
  explicit StepCounter(const TenonFunction& function) : function_(function) {}

  // Takes each instruction in turn, with the size of the SPIR-V that it has become.
  void Add(const TenonInstruction& instruction, size_t spirv_words);
  uint64_t total() const;

 private:
  double TripsOf(const TenonInstruction& loop) const;

  const TenonFunction& function_;
  std::vector<double> repeats_ = {1};  // Of each open block.
  double total_ = 0;
};

}  // namespace tenon::plugin::vulkan
