// Runs work in child processes, so that a crash or a hang costs one case.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace tenon::test {

using ProcessOutput = absl::StatusOr<std::string>;

struct IsolationOptions {
  int jobs = 2;  // Processes that run at once.
  int seconds_until_hung = 120;
  std::function<void(int64_t index, const ProcessOutput&)> on_end = nullptr;
  // The most indices that one process runs, for a device that is slow to open. Such a process calls
  // `on_start` first, and ends after a failure, which may have left the device unusable.
  int batch = 1;
  std::function<void()> on_start = nullptr;
  std::function<bool(const std::string& output)> is_failure = nullptr;
};

// Gives what `work` returns for each index below `count`, or how its process died.
// The caller must have no threads, and so must never have opened a plugin itself.
std::vector<ProcessOutput> RunIsolated(int64_t count,
                                       const std::function<std::string(int64_t index)>& work,
                                       const IsolationOptions& options = {});

}  // namespace tenon::test
