// Several trips of a counted loop as one segment, for a device on which each segment has a price.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "core/plan/plan.h"

namespace tenon {

class UnrolledLoop {
 public:
  // The kind of the step that holds such a loop in an executable's table.
  static constexpr int32_t kStepKind = -3;

  // Nothing, unless the loop has many trips and its body is a few commands.
  static std::optional<UnrolledLoop> Of(const LoopStep& loop);

  UnrolledLoop(UnrolledLoop&&) = default;  // A copy would point into the original.

  // Even, so that the loop's slots end where they began.
  int64_t trips() const { return trips_; }
  std::span<const TenonCommand> commands() const { return commands_; }

 private:
  UnrolledLoop() = default;

  int64_t trips_ = 0;
  std::vector<TenonCommand> commands_;
  std::vector<std::vector<int32_t>> exchanged_slots_;  // Of the commands of odd trips.
};

}  // namespace tenon
