// Finds accesses to shared memory by different threads that no barrier orders.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace cuda_standin::ptx {

enum class Access { kRead, kWrite, kAtomic };

class RaceDetector {
 public:
  // Every access is aligned to `granule`, a power of two, and covers whole granules.
  RaceDetector(size_t bytes, size_t granule)
      : cells_(bytes / granule + 1), shift_(__builtin_ctzll(granule)) {}

  void OnBlockBarrier() { block_barrier_ = ++now_; }
  void OnWarpBarrier(uint32_t warp) { warp_barriers_[warp] = ++now_; }

  // Records an access, and returns false if it races with an earlier one.
  bool Record(Access access, uint32_t thread, size_t offset, size_t bytes) {
    Cell* const end = cells_.data() + ((offset + bytes) >> shift_);
    for (Cell* cell = cells_.data() + (offset >> shift_); cell != end; ++cell) {
      if (Races(cell->write, thread)) return false;
      if (access != Access::kRead && Races(cell->read, thread)) return false;
      if (access != Access::kAtomic && Races(cell->atomic, thread)) return false;
      Add(access == Access::kRead    ? cell->read
          : access == Access::kWrite ? cell->write
                                     : cell->atomic,
          thread);
    }
    return true;
  }

 private:
  // The accesses of one kind since the last barrier that orders them.
  struct Accesses {
    uint32_t time = 0;
    uint16_t thread = 0;  // The latest.
    bool several_threads = false;
    bool several_warps = false;
  };
  struct Cell {
    Accesses read, write, atomic;
  };

  bool Races(const Accesses& earlier, uint32_t thread) const {
    if (earlier.time < block_barrier_) return false;
    if (earlier.several_warps || earlier.thread / 32 != thread / 32) return true;
    return earlier.time >= warp_barriers_[thread / 32] &&
           (earlier.several_threads || earlier.thread != thread);
  }

  void Add(Accesses& accesses, uint32_t thread) const {
    const bool unordered = Races(accesses, thread);
    accesses = {now_, static_cast<uint16_t>(thread), unordered,
                unordered && (accesses.several_warps || accesses.thread / 32 != thread / 32)};
  }

  std::vector<Cell> cells_;
  int shift_;
  uint32_t now_ = 1;
  uint32_t block_barrier_ = 1;
  std::array<uint32_t, 32> warp_barriers_{};
};

}  // namespace cuda_standin::ptx
