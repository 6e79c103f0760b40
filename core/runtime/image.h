#pragma once

#include <cstdint>
#include <string>

#include "core/plan/plan.h"

namespace tenon {

// The outcome of a compilation, on no device yet.
struct Image {
  Plan plan;         // Without its functions.
  std::string code;  // The plugin's.
  int64_t kernel_count = 0;
};

// Calls `visit` with each of the steps, those of loops and branches included.
template <typename StepList, typename Visit>
void ForEachStep(StepList& steps, const Visit& visit) {
  for (auto& step : steps) {
    visit(step);
    if (auto* loop = std::get_if<LoopStep>(&step.action)) {
      ForEachStep(loop->condition, visit);
      ForEachStep(loop->body, visit);
    } else if (auto* branch = std::get_if<BranchStep>(&step.action)) {
      for (auto& arm : branch->branches) ForEachStep(arm, visit);
    }
  }
}

}  // namespace tenon
