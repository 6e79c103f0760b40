#include "gpu_vulkan/device/submissions.h"

#include <algorithm>
#include <cmath>

namespace tenon::plugin::vulkan {
namespace {

constexpr double kSecondsUntilReset = 2;
// This leaves room for a poor estimate.
constexpr double kSecondsPerSubmission = kSecondsUntilReset / 10;
constexpr double kSecondsPerCommand = 1e-5;
constexpr double kStepsPerSecondOfOneThread = 1e8;

struct Pace {
  double steps_per_second;
  double bytes_per_second;  // Of a copy.
};

// Vulkan does not tell how fast a card is, so these are from the data sheets of the slowest of each
// kind: Radeon RX 550 and UHD Graphics 600. On the fastest, a submission still takes milliseconds.
Pace PaceOf(const Card& card) {
  const bool is_discrete = card.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  return is_discrete ? Pace{5e11, 4e10} : Pace{5e10, 1e10};
}

// The work of one thread cannot be cut. A driver for CPUs has no limit on time.
void RefuseIfTooLong(const Card& card, const Kernel& kernel) {
  const double seconds = static_cast<double>(kernel.steps_per_thread) / kStepsPerSecondOfOneThread;
  if (seconds <= kSecondsUntilReset || card.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
    return;
  throw Failure(TENON_RESOURCE_EXHAUSTED, "cannot run kernel " + kernel.name +
                                              ": one of its threads may take " +
                                              std::to_string(std::lround(seconds)) +
                                              " s, and the driver would reset the card");
}

class Cutter {
 public:
  explicit Cutter(const Card& card)
      : pace_(PaceOf(card)), most_tasks_(card.properties.limits.maxComputeWorkGroupCount[0]) {}

  void AddCopy(const TenonCommand& command, uint64_t bytes) {
    Add({&command}, static_cast<double>(bytes) / pace_.bytes_per_second);
  }

  void AddDispatch(const TenonCommand& command, const Kernel& kernel) {
    const auto steps = static_cast<double>(kernel.steps_per_thread);
    const double per_task = steps * static_cast<double>(kernel.threads) / pace_.steps_per_second;
    const auto at_once =
        static_cast<int64_t>(std::clamp(kSecondsPerSubmission / per_task, 1.0, most_tasks_));
    for (int64_t first = 0; first < command.task_count; first += at_once) {
      const int64_t count = std::min(at_once, command.task_count - first);
      Add({&command, first, count},
          std::max(per_task * static_cast<double>(count), steps / kStepsPerSecondOfOneThread));
    }
  }

  std::vector<Submission> Take() { return std::move(submissions_); }

 private:
  void Add(const Piece& piece, double seconds) {
    seconds += kSecondsPerCommand;
    if (submissions_.empty() || seconds_ + seconds > kSecondsPerSubmission) {
      submissions_.emplace_back();
      seconds_ = 0;
    }
    submissions_.back().push_back(piece);
    seconds_ += seconds;
  }

  const Pace pace_;
  const double most_tasks_;  // A device may take as few as 65,535 at once.
  std::vector<Submission> submissions_;
  double seconds_ = 0;  // Of the last one.
};

}  // namespace

std::vector<Submission> CutIntoSubmissions(const Card& card, const TenonProgram* program,
                                           const TenonSegment& segment,
                                           std::span<const TenonCommand> commands) {
  Cutter cutter(card);
  for (const TenonCommand& command : commands) {
    if (command.kind == TENON_COMMAND_COPY) {
      cutter.AddCopy(command, segment.slots[command.slots[0]].size);
    } else {
      const Kernel& kernel = program->KernelOf(command);
      RefuseIfTooLong(card, kernel);
      cutter.AddDispatch(command, kernel);
    }
  }
  return cutter.Take();
}

}  // namespace tenon::plugin::vulkan
