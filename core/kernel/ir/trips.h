// How often the instructions of a function run.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/kernel/ir/function.h"

namespace tenon {

// Calls `visit(instruction, runs)` for each, with the most times that one task or thread runs it.
// A FOR has the runs of its block, and `entries` is then how often it starts. A loop whose length
// depends on data counts as one trip, and makes the result false.
using InstructionVisitor =
    absl::FunctionRef<void(const TenonInstruction& instruction, double runs, double entries)>;
bool ForEachInstruction(const Function& function, InstructionVisitor visit);

}  // namespace tenon
