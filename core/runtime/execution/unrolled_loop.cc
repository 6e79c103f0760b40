#include "core/runtime/execution/unrolled_loop.h"

#include <algorithm>

#include "core/runtime/execution/executable.h"

namespace tenon {
namespace {

// This many of the shortest kernels last far longer than the host takes to issue a segment.
constexpr int64_t kMostCommands = 64;
// A plugin gains from a segment only once it has seen it recur.
constexpr int64_t kLeastRepeats = 8;

std::vector<int32_t> Exchanged(std::vector<int32_t> slots, const LoopStep& loop) {
  for (int32_t& slot : slots) {
    for (const auto& [first, second] : loop.swaps) {
      if (slot == first || slot == second) slot = first + second - slot;
    }
  }
  return slots;
}

}  // namespace

std::optional<UnrolledLoop> UnrolledLoop::Of(const LoopStep& loop) {
  if (!loop.trip_count || loop.body.size() != 1) return std::nullopt;
  const auto* body = std::get_if<SegmentStep>(&loop.body[0].action);
  if (body == nullptr || body->commands.empty()) return std::nullopt;
  const int64_t size = std::ssize(body->commands);
  UnrolledLoop unrolled;
  unrolled.trips_ = std::min(kMostCommands / size, *loop.trip_count / kLeastRepeats) / 2 * 2;
  if (unrolled.trips_ <= 0) return std::nullopt;
  for (const Command& command : body->commands) {
    unrolled.exchanged_slots_.push_back(Exchanged(command.slots, loop));
  }
  for (int64_t trip = 0; trip < unrolled.trips_; ++trip) {
    for (int64_t i = 0; i < size; ++i) {
      TenonCommand& command = unrolled.commands_.emplace_back(ViewOf(body->commands[i]));
      if (trip % 2 == 1) command.slots = unrolled.exchanged_slots_[i].data();
    }
  }
  return unrolled;
}

}  // namespace tenon
