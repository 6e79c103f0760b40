// From fusions to the code of one kernel, in the way that suits a kind of device.
#pragma once

#include <memory>
#include <optional>

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // Emits a fusion or row fusion as the whole kernel. Returns how many tasks must run it.
  virtual int64_t EmitKernel(const Op& fusion, const Memories& operands,
                             const Memories& results) = 0;

  // The rest is for a kernel whose one task takes many steps, each after the last is complete.
  // `widest` is the most elements that a step could work on at once.
  virtual void BeginSteps(int64_t widest) = 0;
  // Fast memory that lasts as long as the task, while there is room.
  virtual std::optional<Memory> Allocate(int64_t bytes) = 0;
  virtual void EmitStep(const Op& fusion, const Memories& operands, const Memories& results) = 0;
  virtual void EmitCopy(const Shape& shape, const Memory& from, const Memory& to) = 0;
  // Reads a scalar that decides which step comes next.
  virtual Reg EmitRead(const Memory& memory, ElementType type) = 0;

  // For the finished kernel, which a run dispatches about so many times.
  virtual TenonEffort EffortFor(const Function& /*kernel*/, double /*dispatches*/) const {
    return TENON_EFFORT_FULL;
  }
};

// Vectorised loops, shared among a few tasks.
std::unique_ptr<Scheduler> MakeCpuScheduler(Emitter& emitter);
// A thread for each few elements, in groups that cooperate.
std::unique_ptr<Scheduler> MakeGpuScheduler(Emitter& emitter);

}  // namespace tenon
