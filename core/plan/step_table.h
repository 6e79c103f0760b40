// A plan's steps as the flat tree that support/executor/walker.h follows.
#pragma once

#include <functional>
#include <vector>

#include "c_api/tenon_standalone.h"
#include "core/plan/plan.h"

namespace tenon {

struct StepTable {
  // Adds what stands for a step that is no loop or branch.
  using AddLeaf = std::function<void(const Step& step)>;

  // Returns its position. The steps that follow become its descendants if it is then closed.
  size_t Add(TenonStep step, const std::vector<int32_t>& slots = {});
  void Close(size_t position) {
    steps[position].span = static_cast<int32_t>(steps.size() - position);
  }
  // Meets the leaves in the order of the plan's text.
  void AddBlock(const Steps& block, const AddLeaf& add_leaf);

  std::vector<TenonStep> steps;
  std::vector<int32_t> operands;
  // If set, this may add a step to hold a loop, which then becomes its only child.
  std::function<void(const LoopStep& loop)> wrap_loop;
};

}  // namespace tenon
