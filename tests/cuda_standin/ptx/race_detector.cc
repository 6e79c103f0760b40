#include "ptx/race_detector.h"

#include <bit>

namespace cuda_standin::ptx {

RaceDetector::RaceDetector(size_t bytes, size_t granule)
    : cells_(bytes / granule), shift_(std::countr_zero(granule)) {}

void RaceDetector::OnBlockBarrier() {
  postponed_reads_.clear();
  written_ = false;
  block_barrier_ = ++now_;
}

void RaceDetector::OnWarpBarrier(uint32_t warp) {
  RecordPostponedReads();
  warp_barriers_[warp] = ++now_;
}

int RaceDetector::Record(const SharedAccess& access) {
  constexpr size_t kMaxPostponed = 1 << 16;
  written_ |= access.kind != Access::kRead;
  if (!written_ && postponed_reads_.size() < kMaxPostponed) {
    postponed_reads_.push_back(access);
    return -1;
  }
  RecordPostponedReads();
  return RecordInCells(access);
}

void RaceDetector::RecordPostponedReads() {
  for (const SharedAccess& read : postponed_reads_) RecordInCells(read);
  postponed_reads_.clear();
}

inline bool RaceDetector::Races(const Accesses& earlier, uint32_t thread) const {
  if (earlier.time < block_barrier_) return false;
  if (earlier.several_warps || earlier.thread / kWarpSize != thread / kWarpSize) return true;
  return earlier.time >= warp_barriers_[thread / kWarpSize] &&
         (earlier.several_threads || earlier.thread != thread);
}

int RaceDetector::RecordInCells(const SharedAccess& access) {
  for (Mask lanes = access.lanes; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint32_t thread = access.warp * kWarpSize + lane;
    for (Cell& cell : std::span(&cells_[access.offsets[lane] >> shift_], access.bytes >> shift_)) {
      const auto& [reads, writes, atomics] = cell;
      if (Races(writes, thread) || (access.kind != Access::kRead && Races(reads, thread)) ||
          (access.kind != Access::kAtomic && Races(atomics, thread))) {
        return lane;
      }
      Accesses& own = cell[static_cast<int>(access.kind)];
      const bool unordered = Races(own, thread);
      own = {now_, static_cast<uint16_t>(thread), unordered,
             unordered && (own.several_warps || own.thread / kWarpSize != access.warp)};
    }
  }
  return -1;
}

}  // namespace cuda_standin::ptx
