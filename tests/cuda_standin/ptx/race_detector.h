// Finds accesses to shared memory by different threads that no barrier orders.
#pragma once

#include "ptx/kernel.h"

namespace cuda_standin::ptx {

enum class Access { kRead, kWrite, kAtomic };

// Who gets what a lane's address leads to: that lane, or others too, as in ldmatrix.
enum class Receiver { kLane, kWarp };

// What one instruction of a warp does to shared memory.
struct SharedAccess {
  Access kind;
  uint32_t warp;
  Mask lanes;
  uint32_t bytes;
  Receiver receiver;
  std::array<uint32_t, kWarpSize> offsets;
};

class RaceDetector {
 public:
  // Every access is aligned to `granule`, a power of two, and covers whole granules.
  RaceDetector(size_t bytes, size_t granule);

  void OnBlockStart();
  void OnBlockBarrier();
  void OnWarpBarrier(uint32_t warp);

  struct Race {
    int lane = -1;  // Negative if there is none.
    const char* why = "";
  };
  Race Record(const SharedAccess& access);

  // While an asynchronous copy is in flight, only its own thread may read its destination, and
  // none may write there. No barrier changes that.
  void SetInFlight(const SharedAccess& copy, bool in_flight);

 private:
  // The accesses of one kind to a granule since the last barrier that orders them.
  struct Accesses {
    uint32_t time = 0;
    uint16_t thread = 0;  // The latest.
    bool several_threads = false;
    bool several_warps = false;
  };
  using Cell = std::array<Accesses, 3>;  // By kind.

  static constexpr uint16_t kNoThread = 0xFFFF;

  bool Races(const Accesses& earlier, uint32_t thread, Receiver receiver) const;
  int LaneThatMeetsACopy(const SharedAccess& access) const;
  int RecordInCells(const SharedAccess& access);
  void RecordPostponedReads();

  std::vector<Cell> cells_;
  int shift_;
  uint32_t now_ = 1;
  uint32_t block_barrier_ = 1;
  std::array<uint32_t, 32> warp_barriers_{};
  // Most reads lie between two barriers with no write, and then need never be looked at.
  std::vector<SharedAccess> postponed_reads_;
  bool written_ = false;
  std::vector<uint16_t> copiers_;  // By granule, the thread whose copy is in flight.
  int copies_in_flight_ = 0;
};

}  // namespace cuda_standin::ptx
