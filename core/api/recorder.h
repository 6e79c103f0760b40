// Writes snapshots of an executable's first runs.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "core/runtime/execution/execution.h"
#include "core/store/formats.h"

namespace tenon {

class Recorder {
 public:
  Recorder(store::Recipe recipe, Program program, std::string folder, int64_t limit)
      : blank_{std::move(recipe), std::move(program)}, folder_(std::move(folder)), limit_(limit) {}

  // Takes a run's executions, one for each place, before they start. If the run succeeds, its file
  // is there by the time that all their events are ready.
  void Watch(std::span<Execution* const> executions);

 private:
  const store::Snapshot blank_;
  const std::string folder_;
  const int64_t limit_;
  std::atomic<int64_t> run_count_ = 0;
};

}  // namespace tenon
