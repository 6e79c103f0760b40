#include "ptx/race_detector.h"

#include <algorithm>
#include <bit>

#include "ptx/warp.h"

namespace cuda_standin::ptx {

RaceDetector::RaceDetector(size_t bytes, size_t granule)
    : cells_(bytes / granule),
      shift_(std::countr_zero(granule)),
      copiers_(bytes / granule, kNoThread) {}

void RaceDetector::OnBlockStart() {
  if (copies_in_flight_ != 0) std::ranges::fill(copiers_, kNoThread);
  copies_in_flight_ = 0;
}

void RaceDetector::OnBlockBarrier() {
  postponed_reads_.clear();
  written_ = false;
  block_barrier_ = ++now_;
}

void RaceDetector::OnWarpBarrier(uint32_t warp) {
  RecordPostponedReads();
  warp_barriers_[warp] = ++now_;
}

RaceDetector::Race RaceDetector::Record(const SharedAccess& access) {
  constexpr size_t kMaxPostponed = 1 << 16;
  if (const int lane = LaneThatMeetsACopy(access); lane >= 0) {
    return {lane, "an asynchronous copy to it has not been waited for"};
  }
  written_ |= access.kind != Access::kRead;
  if (!written_ && postponed_reads_.size() < kMaxPostponed) {
    postponed_reads_.push_back(access);
    return {};
  }
  RecordPostponedReads();
  return {RecordInCells(access), "no barrier orders it after another thread's access"};
}

void RaceDetector::SetInFlight(const SharedAccess& copy, bool in_flight) {
  ForEachLane(copy.lanes, [&](int lane) {
    std::fill_n(&copiers_[copy.offsets[lane] >> shift_], copy.bytes >> shift_,
                in_flight ? copy.warp * kWarpSize + lane : kNoThread);
  });
  copies_in_flight_ += (in_flight ? 1 : -1) * std::popcount(copy.lanes);
}

int RaceDetector::LaneThatMeetsACopy(const SharedAccess& access) const {
  if (copies_in_flight_ == 0) return -1;
  const bool private_read = access.kind == Access::kRead && access.receiver == Receiver::kLane;
  for (Mask lanes = access.lanes; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint32_t excused = private_read ? access.warp * kWarpSize + lane : kNoThread;
    for (const uint16_t copier :
         std::span(&copiers_[access.offsets[lane] >> shift_], access.bytes >> shift_)) {
      if (copier != kNoThread && copier != excused) return lane;
    }
  }
  return -1;
}

void RaceDetector::RecordPostponedReads() {
  for (const SharedAccess& read : postponed_reads_) RecordInCells(read);
  postponed_reads_.clear();
}

inline bool RaceDetector::Races(const Accesses& earlier, uint32_t thread, Receiver receiver) const {
  if (earlier.time < block_barrier_) return false;
  if (earlier.several_warps || earlier.thread / kWarpSize != thread / kWarpSize) return true;
  return earlier.time >= warp_barriers_[thread / kWarpSize] &&
         (earlier.several_threads || earlier.thread != thread || receiver == Receiver::kWarp);
}

int RaceDetector::RecordInCells(const SharedAccess& access) {
  for (Mask lanes = access.lanes; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint32_t thread = access.warp * kWarpSize + lane;
    const auto races = [&](const Accesses& earlier) {
      return Races(earlier, thread, access.receiver);
    };
    for (Cell& cell : std::span(&cells_[access.offsets[lane] >> shift_], access.bytes >> shift_)) {
      const auto& [reads, writes, atomics] = cell;
      if (races(writes) || (access.kind != Access::kRead && races(reads)) ||
          (access.kind != Access::kAtomic && races(atomics))) {
        return lane;
      }
      Accesses& own = cell[static_cast<int>(access.kind)];
      const bool unordered = races(own);
      own = {now_, static_cast<uint16_t>(thread), unordered || access.receiver == Receiver::kWarp,
             unordered && (own.several_warps || own.thread / kWarpSize != access.warp)};
    }
  }
  return -1;
}

}  // namespace cuda_standin::ptx
