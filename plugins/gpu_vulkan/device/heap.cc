#include "gpu_vulkan/device/heap.h"

#include <algorithm>

namespace tenon::plugin::vulkan {
namespace {

constexpr uint64_t kGranule = 256;
// Each block is twice the last, up to 128 MiB, unless one range needs more.
constexpr uint64_t kFirstBlockBytes = 1 << 20;
constexpr size_t kDoublings = 7;

// The index of a memory type, and the choice that it meets.
std::pair<uint32_t, VkMemoryPropertyFlags> ChooseType(
    const Card& card, uint32_t allowed, const std::vector<VkMemoryPropertyFlags>& choices) {
  for (const VkMemoryPropertyFlags wanted : choices) {
    for (uint32_t type = 0; type < card.memory.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags flags = card.memory.memoryTypes[type].propertyFlags;
      if ((allowed >> type & 1) && (flags & wanted) == wanted) return {type, wanted};
    }
  }
  throw Failure(TENON_UNAVAILABLE, card.name() + " has no memory of the kind that is needed");
}

}  // namespace

Heap::Heap(const Context& context, const Queue& queue, std::vector<VkMemoryPropertyFlags> choices)
    : context_(context), queue_(queue), choices_(std::move(choices)) {}

Heap::~Heap() { queue_.Drain(); }

void Heap::Retirer::operator()(const Range* range) const {
  const std::unique_ptr<const Range> owned(range);
  const std::lock_guard lock(heap->mutex_);
  heap->retired_.emplace_back(heap->queue_.last_submitted(), *range);
  heap->retired_bytes_ += range->size;
}

Heap::Lease Heap::Allocate(uint64_t size) {
  const uint64_t limit = context_.card().max_buffer_bytes / kGranule * kGranule;
  if (size > limit) {
    throw Failure(TENON_RESOURCE_EXHAUSTED, "cannot allocate " + std::to_string(size) +
                                                " bytes: the device allows " +
                                                std::to_string(limit) + " at once");
  }
  size = (size + kGranule - 1) / kGranule * kGranule;
  std::unique_lock lock(mutex_);
  Reclaim();
  if (!HasRoom(size)) MakeRoom(size, lock);
  const auto [room, block, offset] = *holes_.lower_bound({size, nullptr, 0});
  RemoveHole({block, offset, room});
  if (room > size) AddHole({block, offset + size, room - size});
  return {new Range{block, offset, size}, {this}};
}

void Heap::MakeRoom(uint64_t size, std::unique_lock<std::mutex>& lock) {
  // A host that runs far ahead would otherwise grow the heap to the size of the card.
  if (retired_bytes_ > context_.card().MemoryBytes() / 8) Settle(lock);
  if (HasRoom(size)) return;
  ReleaseEmptyBlocks();
  try {
    AddBlock(std::max(size, kFirstBlockBytes << std::min(blocks_.size(), kDoublings)));
  } catch (const Failure& failure) {
    if (failure.code() != TENON_RESOURCE_EXHAUSTED) throw;
    Settle(lock);
    if (HasRoom(size)) return;
    ReleaseEmptyBlocks();
    AddBlock(size);
  }
}

void Heap::Settle(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  queue_.Wait(queue_.last_submitted());
  lock.lock();
  Reclaim();
}

void Heap::Reclaim() {
  if (retired_.empty()) return;
  const Ticket done = queue_.LastDone();
  for (; !retired_.empty() && retired_.front().first <= done; retired_.pop_front()) {
    AddHole(retired_.front().second);
    retired_bytes_ -= retired_.front().second.size;
  }
}

void Heap::ReleaseEmptyBlocks() {
  blocks_.remove_if([&](HeapBlock& block) { return holes_.erase({block.size, &block, 0}) > 0; });
}

void Heap::AddBlock(uint64_t size) {
  const Instance& vk = context_.vk();
  VkDevice device = context_.device();
  const std::string action = "allocate " + std::to_string(size) + " bytes";
  HeapBlock block = {.size = size};
  block.buffer = context_.Create(
      vk.vkCreateBuffer, vk.vkDestroyBuffer,
      {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
       .size = size,
       .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT},
      action);
  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(device, block.buffer.get(), &needs);
  const auto [type, choice] = ChooseType(context_.card(), needs.memoryTypeBits, choices_);
  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  block.memory =
      context_.Create(vk.vkAllocateMemory, vk.vkFreeMemory,
                      {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type}, action);
  Check(vk.vkBindBufferMemory(device, block.buffer.get(), block.memory.get(), 0), action);
  const VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = block.buffer.get()};
  block.address = vk.vkGetBufferDeviceAddress(device, &info);
  if (choice & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) {
    void* mapped = nullptr;
    Check(vk.vkMapMemory(device, block.memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped), action);
    block.mapped = static_cast<std::byte*>(mapped);
  }
  AddHole({&blocks_.emplace_back(std::move(block)), 0, size});
}

// Joins it to its neighbours.
void Heap::AddHole(Range range) {
  std::map<uint64_t, uint64_t>& holes = range.block->holes;
  if (const auto next = holes.find(range.offset + range.size); next != holes.end()) {
    range.size += next->second;
    RemoveHole({range.block, next->first, next->second});
  }
  if (const auto after = holes.lower_bound(range.offset); after != holes.begin()) {
    const auto [offset, size] = *std::prev(after);
    if (offset + size == range.offset) {
      RemoveHole({range.block, offset, size});
      range = {range.block, offset, size + range.size};
    }
  }
  holes.emplace(range.offset, range.size);
  holes_.emplace(range.size, range.block, range.offset);
}

void Heap::RemoveHole(const Range& range) {
  holes_.erase({range.size, range.block, range.offset});
  range.block->holes.erase(range.offset);
}

}  // namespace tenon::plugin::vulkan
