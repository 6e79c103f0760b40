#include "core/runtime/execution/shared_loop.h"

#include <algorithm>

#include "core/base/arithmetic.h"

namespace tenon {
namespace {

// Processors fetch ahead within a page, and would take lines from the next thread.
constexpr int64_t kPageBytes = 4096;

}  // namespace

// The slots overlap as they do in the arena, without the gaps that other slots fill there.
SharedLoop::SharedLoop(const LoopStep& loop, const std::vector<Slot>& slots)
    : counter_(loop.private_slots[0]) {
  std::vector<int32_t> order = loop.private_slots;
  std::ranges::sort(order, {}, [&](int32_t slot) { return slots[slot].offset; });
  int64_t end = 0;
  int64_t gaps = 0;
  for (const int32_t number : order) {
    const Slot& slot = slots[number];
    gaps += std::max<int64_t>(slot.offset - end, 0);
    end = std::max(end, slot.offset + RoundUp(slot.size, kSlotAlignment));
    places_.push_back({number, slot.offset - gaps});
  }
  bytes_per_thread_ = RoundUp(end - gaps, kPageBytes);
}

void SharedLoop::Rebind(std::span<TenonBinding> slots, TenonMemory* memory, int64_t offset) const {
  for (const Place& place : places_) {
    slots[place.slot].memory = memory;
    slots[place.slot].offset = offset + place.offset;
  }
}

}  // namespace tenon
