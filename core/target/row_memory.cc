#include "core/target/row_memory.h"

#include <algorithm>

#include "core/ir/fusion.h"

namespace tenon::gpu {
namespace {

// Whether `result` may be written over `holder`, given the stages after its own.
bool MayReplace(Value holder, Value result, std::span<const Op* const> later_stages) {
  const Op& stage = *result.op;
  const auto reads_holder = [&](const Op* other) {
    return std::ranges::count(other->operands, holder) > 0;
  };
  if (holder.op == &stage || holder.type() != result.type() ||
      holder.shape().elements() != result.shape().elements() ||
      std::ranges::any_of(later_stages, reads_holder)) {
    return false;
  }
  const auto operand = std::ranges::find(stage.operands, holder);
  if (operand == stage.operands.end()) return true;
  // With a hero, other threads than its writer may read an element.
  return HeroOf(*stage.regions[0]) == nullptr && std::ranges::count(stage.operands, holder) == 1 &&
         CanOverwrite(stage, static_cast<int>(operand - stage.operands.begin()), result.index);
}

}  // namespace

RowMemory PlanRowMemory(std::span<const Op* const> stages,
                        absl::FunctionRef<bool(Value)> needed_outside) {
  RowMemory memory;
  Values holders;  // By place, the last value to have it.
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const Value result : stages[i]->results()) {
      if (needed_outside(result)) continue;
      const auto free = std::ranges::find_if(
          holders, [&](Value holder) { return MayReplace(holder, result, stages.subspan(i + 1)); });
      memory.places[result.id()] = static_cast<int>(free - holders.begin());
      if (free != holders.end()) {
        *free = result;
        continue;
      }
      holders.push_back(result);
      memory.bytes += result.shape().bytes();
    }
  }
  return memory;
}

}  // namespace tenon::gpu
