// The packed copies of arguments and constants that a device keeps from run to run.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/runtime/memory/memory_pool.h"

namespace tenon {

// An original is whatever holds the elements, and is known by its address alone. It must be
// forgotten before it goes or changes.
class CopyKeeper {
 public:
  struct Copy {
    Allocation memory;
    std::atomic<bool> is_filled = false;
  };

  CopyKeeper(MemoryPool& pool, int64_t budget) : pool_(pool), budget_(budget) {}

  // Null, the first time that a recipe is asked of an original: most are used only once. Also if
  // there is no room, or another run is still filling the copy. Whoever gets one that is not filled
  // must fill it.
  std::shared_ptr<Copy> Find(const void* original, uint64_t recipe, int64_t bytes);

  // Runs keep what they have found until they end.
  void Forget(const void* original);
  // For when memory is short. Those copies are not made again. Returns whether there were any.
  bool DropCopies();

 private:
  struct Entry {
    uint64_t recipe;
    int64_t bytes;
    std::shared_ptr<Copy> copy = {};
    bool was_refused = false;  // By the pool, which is too slow to ask in every run.
  };

  void MakeCopy(Entry& entry);

  MemoryPool& pool_;
  const int64_t budget_;
  std::mutex mutex_;
  absl::flat_hash_map<const void*, std::vector<Entry>> entries_;  // By original.
  int64_t bytes_ = 0;
};

}  // namespace tenon
