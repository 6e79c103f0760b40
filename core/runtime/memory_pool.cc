#include "core/runtime/memory_pool.h"

#include <algorithm>
#include <bit>

#include "core/base/arithmetic.h"
#include "core/runtime/errors.h"

namespace tenon {
namespace {

// Sixteen classes per doubling let similar sizes share blocks and waste at most 6%.
int64_t CapacityFor(int64_t size) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 16);
  return RoundUp(size, std::max<int64_t>(step, 64));
}

}  // namespace

void ReturnToPool::operator()(TenonMemory* memory) const noexcept {
  pool->Release({memory, last_use}, size);
}

MemoryPool::Block MemoryPool::Generation::Take(int64_t capacity, FirstUse use) {
  const auto found = blocks.find(capacity);
  if (found == blocks.end() || found->second.empty()) return {};
  std::vector<Block>& stack = found->second;
  if (use == FirstUse::kTransfer && !stack.back().is_idle()) {
    const auto idle = std::ranges::find_if(stack, &Block::is_idle);
    if (idle == stack.end()) return {};
    std::swap(*idle, stack.back());
  }
  Block block = std::move(stack.back());
  stack.pop_back();
  bytes -= capacity;
  return block;
}

MemoryPool::MemoryPool(const Backend& backend, int device, int64_t limit, int64_t spare_limit)
    : backend_(backend), device_(device), limit_(limit), generation_limit_(spare_limit / 2) {}

MemoryPool::~MemoryPool() {
  Free(young_);
  Free(old_);
}

absl::StatusOr<Allocation> MemoryPool::Allocate(int64_t size, FirstUse use) {
  if (size == 0) return Allocation();
  const std::lock_guard lock(mutex_);
  absl::StatusOr<Block> block = size <= limit_ - static_cast<int64_t>(stats_.bytes_in_use)
                                    ? Obtain(CapacityFor(size), use)
                                    : absl::ResourceExhaustedError("out of memory");
  if (!block.ok()) {
    return Annotate(absl::StrCat("cannot allocate ", size, " bytes on device ", device_, ", with ",
                                 stats_.bytes_in_use, " of ", limit_, " bytes in use"),
                    block.status());
  }
  stats_.bytes_in_use += size;
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  stats_.largest_allocation = std::max<uint64_t>(stats_.largest_allocation, size);
  ++stats_.allocation_count;
  return Allocation(block->memory, {this, size, std::move(block->last_use)});
}

absl::StatusOr<MemoryPool::Block> MemoryPool::Obtain(int64_t capacity, FirstUse use) {
  Block block = young_.Take(capacity, use);
  if (block.memory == nullptr) block = old_.Take(capacity, use);
  if (block.memory != nullptr) return block;

  TENON_RETURN_IF_ERROR(backend_.absence());
  const auto allocate = [&] {
    return ToStatus(backend_.table().allocate(backend_.handle(), device_, capacity, &block.memory));
  };
  // A system that overcommits would grant the request, and end the process later.
  const int64_t room =
      limit_ - static_cast<int64_t>(stats_.bytes_in_use) - young_.bytes - old_.bytes;
  if (capacity <= room && allocate().ok()) return block;
  Free(young_);
  Free(old_);
  TENON_RETURN_IF_ERROR(allocate());
  return block;
}

void MemoryPool::Release(Block block, int64_t size) noexcept {
  TenonMemory* const memory = block.memory;
  const int64_t capacity = CapacityFor(size);
  const std::lock_guard lock(mutex_);
  stats_.bytes_in_use -= size;
  const auto keep = [&] {
    if (young_.bytes + capacity > generation_limit_) {
      Free(old_);
      std::swap(young_, old_);
    }
    young_.blocks[capacity].push_back(std::move(block));
    young_.bytes += capacity;
    return absl::OkStatus();
  };
  if (capacity > generation_limit_ || !CatchExceptions(keep).ok()) {
    backend_.table().free(backend_.handle(), memory);
  }
}

void MemoryPool::Free(Generation& generation) {
  for (const auto& [capacity, blocks] : generation.blocks) {
    for (const Block& block : blocks) backend_.table().free(backend_.handle(), block.memory);
  }
  generation = {};
}

TenonMemoryStats MemoryPool::Stats() const {
  const std::lock_guard lock(mutex_);
  TenonMemoryStats stats = stats_;
  stats.struct_size = sizeof stats;
  stats.bytes_pooled = young_.bytes + old_.bytes;
  stats.bytes_limit = limit_;
  return stats;
}

}  // namespace tenon
