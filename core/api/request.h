// From the arguments of tenon_compile() to those of CompileToPlan().
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/handles.h"
#include "core/passes/pass_options.h"

namespace tenon {

// All that one compilation needs. The client and the computation must outlive it.
struct Request {
  // What each device runs.
  const Program& program() const { return rewritten ? *rewritten : *source; }

  const Program* source = nullptr;
  std::optional<Program> rewritten = {};  // If that is not the source itself.
  Assignment assignment = {};
  // Those of the assignment that are in this process, or else just one to answer questions.
  std::vector<std::shared_ptr<Device>> devices = {};
  std::vector<int> copy_at = {};  // By place, the index in `devices`; -1 in other processes.
  TenonDeviceDescription target = {};
  PassOptions options = {};
  std::string whole_ops = {};  // Those that the partitioner could not split.
  SplitAnswers split_answers = {};
  PhaseTimer phases = {};     // Those that are over.
  bool stands_alone = false;  // Ahead-of-time code, which nobody can cancel.
};

// Checks the client, the device and the options, which ReadStruct() has read.
absl::StatusOr<Request> MakeRequest(const TenonClient* client, int32_t device,
                                    const TenonComputation& computation,
                                    const TenonCompileOptions& options);

// What each device of the assignment runs, unless that is the program itself.
absl::StatusOr<std::optional<Program>> ForDevices(const Program& program,
                                                  const Assignment& assignment,
                                                  const partition::CallSplitter& splitter,
                                                  std::string* whole_ops = nullptr);

// Compiles down to kernels and steps, and adds those to the dump if there is one.
absl::StatusOr<Plan> PlanFor(const Request& request);

}  // namespace tenon
