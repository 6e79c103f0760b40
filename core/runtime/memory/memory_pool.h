// A device's memory, with freed blocks kept for reuse so that repeated calls take no page faults.
// A block goes back to the system once it has been idle for longer than blocks of its size are
// known to be between uses.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "c_api/tenon.h"
#include "core/runtime/event.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

class MemoryPool;

struct ReturnToPool {
  MemoryPool* pool = nullptr;
  int64_t size = 0;
  // A run lets go of its memory once it is issued, since later ones come after it on the device.
  // This is the end of the last to have done so, if any.
  std::shared_ptr<const Event> last_use = {};
  bool is_scratch = false;

  void operator()(TenonMemory* memory) const noexcept;
};

// Null if it has no bytes. It must not outlive its pool.
using Allocation = std::unique_ptr<TenonMemory, ReturnToPool>;

// Transfers do not queue behind runs, so they need memory that no run still uses. A kernel could
// take its scratch from the system, so that never makes another allocation exceed the limit. A
// packed copy is given up when another use finds no room.
enum class FirstUse : uint8_t { kRun, kTransfer, kScratch, kCopy };

class MemoryPool {
 public:
  // At most `limit` bytes are in use at once, and at most `spare_limit` more are kept. A block
  // that is too large for that is kept besides, if the memory is the device's own and the user has
  // not chosen `pool_size`.
  MemoryPool(const Backend& backend, int device, int64_t limit, int64_t spare_limit);
  ~MemoryPool();

  absl::StatusOr<Allocation> Allocate(int64_t size, FirstUse use = FirstUse::kTransfer);
  // Called when an allocation fails. If it returns true, that is tried once more.
  void set_make_room(std::function<bool()> make_room) { make_room_ = std::move(make_room); }
  int64_t limit() const { return limit_; }
  TenonMemoryStats Stats() const;

  // For the janitor. Returns whether the pool needs no further visit.
  enum class Spare : uint8_t { kIdle, kAll };
  bool GiveBack(Spare which) noexcept;

 private:
  friend ReturnToPool;

  using Time = std::chrono::milliseconds;

  struct PooledBlock {
    TenonMemory* memory = nullptr;
    std::shared_ptr<const Event> last_use = {};
    std::optional<Time> freed_at = {};  // Nothing if it is fresh from the plugin.

    bool is_idle() const { return last_use == nullptr || last_use->is_ready(); }
  };

  // Free blocks by capacity. The last one freed, which is warmest, is reused first.
  struct Generation {
    absl::flat_hash_map<int64_t, std::vector<PooledBlock>> blocks;
    int64_t bytes = 0;

    PooledBlock Take(int64_t capacity, FirstUse use);
  };

  // How long blocks of one capacity are kept.
  struct Retention {
    Time patience = {};
    std::optional<Time> idle_since = {};  // Of the last that was given back, until one is missed.
  };

  absl::StatusOr<Allocation> TryToAllocate(int64_t size, FirstUse use);
  absl::StatusOr<PooledBlock> Take(int64_t size, FirstUse use);
  absl::StatusOr<PooledBlock> Obtain(int64_t capacity, FirstUse use);
  void LearnFromMiss(int64_t capacity);
  absl::Status Commit(TenonMemory* memory, int64_t size);
  absl::Status Refuse(int64_t size, const absl::Status& cause) const;
  void TakeIdle(Generation& generation, Spare which, std::vector<TenonMemory*>& taken);
  void Release(PooledBlock block, int64_t size, bool is_scratch) noexcept;
  int64_t RoomInGeneration() const;
  void Count(int64_t bytes, bool is_scratch);
  void Free(Generation& generation);

  const Backend& backend_;
  const int device_;
  const int64_t limit_;
  const int64_t generation_limit_;
  const bool keeps_largest_;
  const MemoryGroup* const group_;  // Null if the user has chosen the limit.
  std::function<bool()> make_room_;
  std::atomic<int64_t> unchecked_bytes_ = 0;

  mutable std::mutex mutex_;
  // When `young_` is full it replaces `old_`, whose blocks nobody has wanted for that long.
  Generation young_;
  Generation old_;
  absl::flat_hash_map<int64_t, Retention> retentions_;
  bool is_watched_ = false;
  int64_t untrimmed_bytes_ = 0;  // Given back since the plugin was last asked to trim.
  TenonMemoryStats stats_ = {};
  int64_t scratch_bytes_ = 0;  // Of those in use.
};

}  // namespace tenon
