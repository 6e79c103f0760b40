#include "gpu_vulkan/spirv/step_counter.h"

#include <algorithm>

namespace tenon::plugin::vulkan {
namespace {

constexpr double kWordsPerInstruction = 5;
// Loops whose trips depend on data are searches, merges of a few elements and retries.
constexpr double kUnknownTrips = 32;
// Most GPUs compute f64 at a sixteenth of the rate of f32 or less, and wait as long for memory.
constexpr double kStepsPerSlowLane = 16;

bool IsSlow(const TenonInstruction& instruction) {
  switch (instruction.opcode) {
    case TENON_OP_LOAD:
    case TENON_OP_GATHER:
    case TENON_OP_STORE:
    case TENON_OP_ATOMIC:
    case TENON_OP_COMPARE_EXCHANGE:
    case TENON_OP_BARRIER:
    case TENON_OP_DIV:
    case TENON_OP_REM:
      return true;
    default:
      return instruction.type == TENON_TYPE_F64 && instruction.opcode >= TENON_OP_ADD &&
             instruction.opcode <= TENON_OP_CONVERT;
  }
}

}  // namespace

void StepCounter::Add(const TenonInstruction& instruction, size_t spirv_words) {
  if (instruction.opcode == TENON_OP_FOR) {
    repeats_.push_back(repeats_.back() * TripsOf(instruction));
  } else if (instruction.opcode == TENON_OP_LOOP) {
    repeats_.push_back(repeats_.back() * kUnknownTrips);
  } else if (instruction.opcode == TENON_OP_IF) {
    repeats_.push_back(repeats_.back());
  }
  const double slow_lanes = IsSlow(instruction) ? std::max<int>(instruction.lanes, 1) : 0;
  total_ += repeats_.back() * (static_cast<double>(spirv_words) / kWordsPerInstruction +
                               slow_lanes * kStepsPerSlowLane);
  if (instruction.opcode == TENON_OP_END) repeats_.pop_back();
}

// A loop that starts at a thread's own place may start at 0.
double StepCounter::TripsOf(const TenonInstruction& loop) const {
  const auto operand = [&](int i) -> const TenonInstruction& {
    return function_.instructions[function_.operands[loop.first_operand + i]];
  };
  if (operand(1).opcode != TENON_OP_CONSTANT) return kUnknownTrips;
  const int64_t first = operand(0).opcode == TENON_OP_CONSTANT ? operand(0).immediate : 0;
  const double length = static_cast<double>(operand(1).immediate) - static_cast<double>(first);
  return std::max(1.0, length / static_cast<double>(std::max<int64_t>(loop.immediate, 1)));
}

uint64_t StepCounter::total() const { return static_cast<uint64_t>(std::min(1e18, total_ + 1)); }

}  // namespace tenon::plugin::vulkan
