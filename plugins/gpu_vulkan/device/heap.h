// Deals out memory from large blocks, since a driver may allow only 4,096 allocations.
#pragma once

#include <list>
#include <map>
#include <set>

#include "gpu_vulkan/device/queue.h"

namespace tenon::plugin::vulkan {

// One allocation of the driver's, with a buffer that covers it.
struct HeapBlock {
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  uint64_t size = 0;
  uint64_t address = 0;
  std::byte* mapped = nullptr;         // Null if the host cannot reach it, or only slowly.
  std::map<uint64_t, uint64_t> holes;  // Sizes, by offset.
};

struct Range {
  HeapBlock* block = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t address() const { return block ? block->address + offset : 0; }
  std::byte* mapped() const { return block->mapped ? block->mapped + offset : nullptr; }
  Range Part(uint64_t first, uint64_t bytes) const { return {block, offset + first, bytes}; }
};

class Heap {
 public:
  // Frees a range when the work that was submitted until then is done.
  struct Retirer {
    Heap* heap;
    void operator()(const Range* range) const;
  };
  using Lease = std::unique_ptr<const Range, Retirer>;

  // Uses the first kind of memory in `choices` that there is, mapped if that asks to be visible.
  Heap(const Context& context, const Queue& queue, std::vector<VkMemoryPropertyFlags> choices);
  // Waits for the queue.
  ~Heap();

  Lease Allocate(uint64_t size);

 private:
  // The smallest hole comes first.
  using Hole = std::tuple<uint64_t /*size*/, HeapBlock*, uint64_t /*offset*/>;

  bool HasRoom(uint64_t size) const {
    return !holes_.empty() && std::get<0>(*holes_.rbegin()) >= size;
  }
  void MakeRoom(uint64_t size, std::unique_lock<std::mutex>& lock);
  void Settle(std::unique_lock<std::mutex>& lock);
  void Reclaim();
  void ReleaseEmptyBlocks();
  void AddBlock(uint64_t size);
  void AddHole(Range range);
  void RemoveHole(const Range& range);

  const Context& context_;
  const Queue& queue_;
  const std::vector<VkMemoryPropertyFlags> choices_;
  std::mutex mutex_;
  std::list<HeapBlock> blocks_;
  std::set<Hole> holes_;
  std::deque<std::pair<Ticket, Range>> retired_;
  uint64_t retired_bytes_ = 0;
};

}  // namespace tenon::plugin::vulkan
