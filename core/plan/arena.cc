#include "core/plan/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace tenon {
namespace {

// When each slot is first and last needed, in steps counted through the plan's text.
class Lifetimes {
 public:
  struct Span {
    int64_t first = -1;
    int64_t last = -1;
  };

  explicit Lifetimes(const Plan& plan)
      : spans_(plan.slots.size()), loop_starts_(plan.slots.size(), -1) {
    Walk(plan.steps);
  }
  const std::vector<Span>& spans() const { return spans_; }
  int64_t end() const { return now_ + 1; }

 private:
  void Touch(int32_t slot) {
    Span& span = spans_[slot];
    if (span.first < 0) span.first = now_;
    if (loop_starts_[slot] >= 0) span.first = loop_starts_[slot];
    span.last = now_;
    touched_.push_back(slot);
  }

  void TouchAll(const std::vector<int32_t>& slots) {
    ++now_;
    for (const int32_t slot : slots) Touch(slot);
  }

  void Walk(const Steps& steps) {
    for (const Step& step : steps) std::visit([&](const auto& each) { Walk(each); }, step.action);
  }

  void Walk(const SegmentStep& segment) {
    for (const Command& command : segment.commands) TouchAll(command.slots);
  }

  void Walk(const HostTransferStep& transfer) { TouchAll(transfer.slots); }

  void Walk(const CallStep& step) { TouchAll(step.slots); }

  void Walk(const CollectiveStep& step) { TouchAll({step.source, step.destination}); }

  void Walk(const DeviceTransferStep& transfer) { TouchAll(transfer.slots); }

  void Walk(const PlaceStep& step) { TouchAll({step.slot}); }

  void Walk(const SeedStep& seed) { TouchAll({seed.slot}); }

  void Walk(const BranchStep& branch) {
    TouchAll({branch.selector});
    for (const Steps& steps : branch.branches) Walk(steps);
  }

  // What was made before a loop and is used in it is needed until its last trip is over. What
  // is made in it and used after it is needed from its first trip on.
  void Walk(const LoopStep& loop) {
    const size_t first_touch = touched_.size();
    for (const auto& [state, next] : loop.swaps) TouchAll({state, next});
    const int64_t start = now_++;
    Walk(loop.condition);
    if (!loop.trip_count) TouchAll({loop.predicate});
    Walk(loop.body);
    ++now_;
    for (size_t i = first_touch; i < touched_.size(); ++i) {
      Span& span = spans_[touched_[i]];
      if (span.first <= start) {
        span.last = now_;
      } else {
        loop_starts_[touched_[i]] = start;
      }
    }
  }

  std::vector<Span> spans_;
  std::vector<int64_t> loop_starts_;  // By slot: of a loop that has ended, if it was made there.
  std::vector<int32_t> touched_;
  int64_t now_ = 0;
};

// Best fit among the gaps, which grows at the end when none is large enough.
class Heap {
 public:
  int64_t Allocate(int64_t size) {
    const auto fit = by_size_.lower_bound({size, 0});
    if (fit != by_size_.end()) {
      const auto [room, offset] = *fit;
      RemoveGap(offset);
      if (room > size) AddGap(offset + size, room - size);
      return offset;
    }
    const int64_t offset = AbsorbGapBefore(size_);
    size_ = offset + size;
    return offset;
  }

  void Free(int64_t offset, int64_t size) {
    int64_t end = offset + size;
    if (by_offset_.contains(end)) end += RemoveGap(end);
    offset = AbsorbGapBefore(offset);
    AddGap(offset, end - offset);
  }

  int64_t size() const { return size_; }

 private:
  void AddGap(int64_t offset, int64_t size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }

  int64_t RemoveGap(int64_t offset) {
    const int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  // Removes the gap that ends at `offset`, if there is one, and returns where it began.
  int64_t AbsorbGapBefore(int64_t offset) {
    auto gap = by_offset_.lower_bound(offset);
    if (gap == by_offset_.begin()) return offset;
    --gap;
    return gap->first + gap->second == offset ? offset - RemoveGap(gap->first) : offset;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

struct Placement {
  Slot* slot;
  Lifetimes::Span span;
  int64_t offset = 0;

  int64_t end() const { return offset + RoundUp(slot->size, kSlotAlignment); }
};

// Each slot takes the lowest gap among the larger ones that live at the same time. Gives the size.
int64_t PlaceLargestFirst(std::vector<Placement>& placements) {
  std::ranges::stable_sort(placements, std::greater(),
                           [](const Placement& each) { return each.slot->size; });
  std::multimap<int64_t, const Placement*> placed;  // By offset.
  int64_t size = 0;
  for (Placement& next : placements) {
    for (const auto& [offset, other] : placed) {
      if (offset >= next.end()) break;
      if (other->span.first <= next.span.last && next.span.first <= other->span.last) {
        next.offset = std::max(next.offset, other->end());
      }
    }
    placed.emplace(next.offset, &next);
    size = std::max(size, next.end());
  }
  return size;
}

// Placing slots in the order of time reuses memory that is still in cache, but can leave large
// gaps. The other order takes quadratic time, so it is tried only where much could be saved.
void CloseLargeGaps(std::vector<Placement> placements, Plan& plan) {
  constexpr int64_t kLeastSavedBytes = 16 << 20;
  constexpr size_t kMaxSlots = 2048;
  if (plan.arena_bytes < kLeastSavedBytes || placements.size() > kMaxSlots) return;
  const int64_t size = PlaceLargestFirst(placements);
  if (plan.arena_bytes - size < kLeastSavedBytes) return;
  for (const Placement& each : placements) each.slot->offset = each.offset;
  plan.arena_bytes = size;
}

}  // namespace

std::vector<int32_t> SlotsAtPeak(const Plan& plan) {
  const Lifetimes lifetimes(plan);
  std::vector<int64_t> bytes(lifetimes.end() + 1);  // At first, how many more than a step before.
  for (size_t i = 0; i < plan.slots.size(); ++i) {
    const auto [first, last] = lifetimes.spans()[i];
    if (plan.slots[i].space != Slot::Space::kArena || first < 0) continue;
    bytes[first] += plan.slots[i].size;
    bytes[last + 1] -= plan.slots[i].size;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  const int64_t peak = std::ranges::max_element(bytes) - bytes.begin();
  const std::set<int> donors(plan.result_donors.begin(), plan.result_donors.end());
  std::vector<int32_t> slots;
  for (int32_t i = 0; i < std::ssize(plan.slots); ++i) {
    const Slot& slot = plan.slots[i];
    const auto [first, last] = lifetimes.spans()[i];
    const bool is_live =
        slot.space == Slot::Space::kArena
            ? first <= peak && peak <= last
            : slot.space != Slot::Space::kParameter || !donors.contains(slot.index);
    if (is_live && slot.size > 0 && slot.space <= Slot::Space::kArena) slots.push_back(i);
  }
  return slots;
}

void LayOutArena(Plan& plan) {
  const Lifetimes lifetimes(plan);
  std::vector<std::vector<Slot*>> starting(lifetimes.end());
  std::vector<std::vector<Slot*>> ending(lifetimes.end());
  std::vector<Placement> placements;
  for (size_t i = 0; i < plan.slots.size(); ++i) {
    Slot& slot = plan.slots[i];
    const auto [first, last] = lifetimes.spans()[i];
    if (slot.space != Slot::Space::kArena) continue;
    if (first < 0) slot.size = 0;
    if (slot.size == 0) continue;
    starting[first].push_back(&slot);
    ending[last].push_back(&slot);
    placements.push_back({&slot, {first, last}});
  }
  Heap heap;
  for (int64_t time = 0; time < lifetimes.end(); ++time) {
    for (Slot* slot : starting[time])
      slot->offset = heap.Allocate(RoundUp(slot->size, kSlotAlignment));
    for (const Slot* slot : ending[time])
      heap.Free(slot->offset, RoundUp(slot->size, kSlotAlignment));
  }
  plan.arena_bytes = heap.size();
  CloseLargeGaps(std::move(placements), plan);
}

}  // namespace tenon
