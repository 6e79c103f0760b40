// Turns actions into kernels.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/base/task_runner.h"
#include "core/kernel/ir/module.h"
#include "core/plan/actions.h"
#include "core/target/target.h"

namespace tenon {

// A kernel that has no place in a module yet, and its dispatch.
struct LoweredKernel {
  Function function;
  Command command;
};

class KernelMaker {
 public:
  KernelMaker(const BufferedProgram& program, const Target& target);

  // Whether the action is a fusion, or a loop of so little work a trip that it is best run whole
  // by one task.
  bool IsKernel(const Action& action) const;
  // A dispatch of such an action's kernel, for `Lower` to complete. Its slots are buffer ids. A run
  // repeats it about `dispatches` times.
  Command Order(const Action& action, double dispatches);
  // Makes the kernels that were ordered, and completes their dispatches among `steps`. The outcome
  // is the same on any number of threads.
  absl::StatusOr<std::vector<Function>> Lower(Steps& steps, const TaskRunner& run_tasks);

 private:
  // A kernel that was ordered. For a fusion, `sharing` gives the binding of each operand and
  // result.
  struct Job {
    const Action* action = nullptr;
    double dispatches = 0;
    std::vector<int> sharing = {};
    Command command = {};  // Once the kernel is in the module.

    std::mutex mutex = {};  // Held by the thread that lowers it.
    bool is_taken = false;
    std::optional<LoweredKernel> ahead = {};  // What a helper has made of it.
  };

  bool FitsLoopLimit(const Action& loop) const;
  Command OrderFusion(const Action& action, double dispatches);
  int AddJob(const Action& action, double dispatches);
  absl::StatusOr<LoweredKernel> Emit(const Action& action, double dispatches, Module& module) const;
  void LowerAhead(Job& job) const;
  absl::Status LowerInOrder(Module& module);

  const std::vector<Buffer>& buffers_;
  const Target& target_;
  std::vector<int> mentions_;  // Of each buffer, in the whole program.
  std::deque<Job> jobs_;
  std::unordered_multimap<size_t, int> fusions_;  // Their jobs, by the hash of a region.
};

}  // namespace tenon
