// The compiler's entry point: from a program to a plan, short of the plugin's own code generation.
#pragma once

#include "core/base/status.h"
#include "core/ir/program.h"
#include "core/passes/pass_options.h"
#include "core/plan/plan.h"
#include "core/target/target.h"

namespace tenon {

absl::StatusOr<Plan> CompileToPlan(const Program& program, Target target,
                                   const PassOptions& options);

}  // namespace tenon
