#include "core/plan/step_table.h"

namespace tenon {
namespace {

void AddLoop(const LoopStep& loop, const StepTable::AddLeaf& add_leaf, StepTable& table) {
  std::vector<int32_t> slots;
  if (!loop.trip_count) slots.push_back(loop.predicate);
  for (const auto& [first, second] : loop.swaps) slots.insert(slots.end(), {first, second});
  const TenonStepKind kind = loop.trip_count ? TENON_STEP_REPEAT : TENON_STEP_WHILE;
  const size_t position = table.Add({.kind = kind, .count = loop.trip_count.value_or(0)}, slots);
  if (!loop.trip_count) table.AddBlock(loop.condition, add_leaf);
  table.AddBlock(loop.body, add_leaf);
  table.Close(position);
}

}  // namespace

size_t StepTable::Add(TenonStep step, const std::vector<int32_t>& slots) {
  step.span = 1;
  step.operand_count = static_cast<int32_t>(slots.size());
  step.first_operand = std::ssize(operands);
  steps.push_back(step);
  operands.insert(operands.end(), slots.begin(), slots.end());
  return steps.size() - 1;
}

void StepTable::AddBlock(const Steps& block, const AddLeaf& add_leaf) {
  const size_t first = Add({.kind = TENON_STEP_BLOCK});
  for (const Step& step : block) {
    if (const auto* loop = std::get_if<LoopStep>(&step.action)) {
      const size_t position = steps.size();
      if (wrap_loop) wrap_loop(*loop);
      AddLoop(*loop, add_leaf, *this);
      Close(position);
    } else if (const auto* branch = std::get_if<BranchStep>(&step.action)) {
      const size_t position = Add({.kind = TENON_STEP_BRANCH}, {branch->selector});
      for (const Steps& arm : branch->branches) AddBlock(arm, add_leaf);
      Close(position);
    } else {
      add_leaf(step);
    }
  }
  Close(first);
}

}  // namespace tenon
