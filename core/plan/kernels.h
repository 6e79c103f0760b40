// Turns actions into kernels.
#pragma once

#include <unordered_map>
#include <vector>

#include "core/kernel/ir/module.h"
#include "core/plan/actions.h"
#include "core/target/target.h"

namespace tenon {

class KernelMaker {
 public:
  KernelMaker(const BufferedProgram& program, const Target& target);

  // Whether the action is a fusion, or a loop of so little work a trip that it is best run whole
  // by one task.
  bool IsKernel(const Action& action) const;
  // The dispatch of such an action's kernel. Its slots are buffer ids. A run repeats it about
  // `dispatches` times.
  absl::StatusOr<Command> Make(const Action& action, double dispatches);

  std::vector<Function> ReleaseFunctions() { return module_.Release(); }

 private:
  bool FitsLoopLimit(const Action& loop) const;
  absl::StatusOr<Command> MakeFusion(const Action& action, double dispatches);

  const std::vector<Buffer>& buffers_;
  const Target& target_;
  std::vector<int> mentions_;  // Of each buffer, in the whole program.
  Module module_;

  // A fusion that has a kernel. `sharing` gives the binding of each operand and result.
  struct Lowered {
    const Op* fusion;
    std::vector<int> sharing;
    double dispatches;
    Command command;
  };
  std::unordered_multimap<size_t, Lowered> lowered_;  // By the hash of its region.
};

}  // namespace tenon
