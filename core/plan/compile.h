// The compiler's entry point: from a program to a plan, short of the plugin's own code generation.
#pragma once

#include "core/base/status.h"
#include "core/base/task_runner.h"
#include "core/ir/program.h"
#include "core/passes/pass_options.h"
#include "core/plan/plan.h"
#include "core/target/target.h"

namespace tenon {

// Without `run_tasks`, the calling thread does all the work.
absl::StatusOr<Plan> CompileToPlan(const Program& program, Target target,
                                   const PassOptions& options,
                                   const TaskRunner& run_tasks = nullptr);

}  // namespace tenon
