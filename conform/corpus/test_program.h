// Turns a program that checks itself into one that takes its inputs and returns what it checks, so
// that the backend computes them and not the constant folder.
#pragma once

#include "conform/corpus/checks.h"
#include "conform/programs/client.h"
#include "core/import/source_module.h"
#include "core/ir/program.h"

namespace tenon::test {

struct TestProgram {
  Program program;
  Literals arguments;
  std::vector<Check> checks;  // One for each result.
};

// A case whose @main runs other functions with `interpreter.run_parallel`.
struct ParallelTest {
  ParallelRun run;
  std::vector<Check> checks;
  std::vector<size_t> checked_results;  // One for each check.
};

// The block that holds the functions of a module.
source::Block& FunctionsOf(source::Module& module);

// The inputs are the results of @inputs if there is such a function, and else the constants.
absl::StatusOr<TestProgram> ReadTestProgram(absl::string_view text, absl::string_view name);
absl::StatusOr<ParallelTest> ReadParallelTest(absl::string_view text, absl::string_view name);

}  // namespace tenon::test
