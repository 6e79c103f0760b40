// Cuts commands into short submissions. A driver resets a card that spends 2 s on one.
#pragma once

#include <span>
#include <vector>

#include "gpu_vulkan/device/program.h"

namespace tenon::plugin::vulkan {

// Some of a dispatch's tasks, or a whole copy.
struct Piece {
  const TenonCommand* command;
  int64_t first_task = 0;
  int64_t task_count = 0;
};

using Submission = std::vector<Piece>;

// `commands` are dispatches and copies of the segment. Throws if one cannot be made short enough.
std::vector<Submission> CutIntoSubmissions(const Card& card, const TenonProgram* program,
                                           const TenonSegment& segment,
                                           std::span<const TenonCommand> commands);

}  // namespace tenon::plugin::vulkan
