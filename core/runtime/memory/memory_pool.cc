#include "core/runtime/memory/memory_pool.h"

#include <algorithm>
#include <bit>

#include "core/base/arithmetic.h"
#include "core/runtime/errors.h"
#include "core/runtime/memory/janitor.h"
#include "core/runtime/threads.h"
#include "os/waiting.h"

namespace tenon {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLeastPatience{500};
// To fault a block in again after this long adds little to the time between its uses.
constexpr milliseconds kLongestAwaitedPause{30'000};
constexpr int64_t kLeastWorthGivingBack = 1 << 20;
constexpr int64_t kLeastWorthTrimming = 32 << 20;  // While the pool is still in use.
// Reading a cgroup's use costs about a hundredth of faulting in this many bytes.
constexpr int64_t kBytesBetweenChecks = 16 << 20;

milliseconds CoarseNow() {
  return milliseconds(MonotonicNanoseconds(/*is_coarse=*/true) / 1'000'000);
}

void TouchPages(std::span<std::byte> bytes, int thread_count) {
  static constexpr int64_t kPageBytes = 4 << 10;
  static constexpr int64_t kBytesPerTask = 2 << 20;
  const auto touch = [](void* context, int64_t task) {
    const auto& all = *static_cast<std::span<std::byte>*>(context);
    const int64_t end = std::min(std::ssize(all), (task + 1) * kBytesPerTask);
    for (int64_t i = task * kBytesPerTask; i < end; i += kPageBytes) all[i] = {};
  };
  ParallelFor(thread_count, CeilDiv(std::ssize(bytes), kBytesPerTask),
              {.run_one = touch, .context = &bytes});
}

// Sixteen classes per doubling let similar sizes share blocks and waste at most 6%.
int64_t CapacityFor(int64_t size) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 16);
  return RoundUp(size, std::max<int64_t>(step, 64));
}

}  // namespace

void ReturnToPool::operator()(TenonMemory* memory) const noexcept {
  pool->Release({memory, last_use}, size, is_scratch);
}

MemoryPool::PooledBlock MemoryPool::Generation::Take(int64_t capacity, FirstUse use) {
  const auto found = blocks.find(capacity);
  if (found == blocks.end() || found->second.empty()) return {};
  std::vector<PooledBlock>& stack = found->second;
  if (use != FirstUse::kRun && !stack.back().is_idle()) {
    const auto idle = std::ranges::find_if(stack, &PooledBlock::is_idle);
    if (idle == stack.end()) return {};
    std::swap(*idle, stack.back());
  }
  PooledBlock block = std::move(stack.back());
  stack.pop_back();
  bytes -= capacity;
  return block;
}

MemoryPool::MemoryPool(const Backend& backend, int device, int64_t limit, int64_t spare_limit)
    : backend_(backend),
      device_(device),
      limit_(limit),
      generation_limit_(spare_limit / 2),
      keeps_largest_(backend.host_memory() == nullptr &&
                     backend.options().Find("pool_size") == nullptr),
      group_(backend.options().Find("memory_limit") == nullptr ? backend.memory_group() : nullptr) {
}

MemoryPool::~MemoryPool() {
  if (backend_.owning_process().is_inherited()) return;
  Janitor::OfProcess().Forget(this);
  Free(young_);
  Free(old_);
}

absl::StatusOr<Allocation> MemoryPool::Allocate(int64_t size, FirstUse use) {
  if (size == 0) return Allocation();
  absl::StatusOr<Allocation> allocation = TryToAllocate(size, use);
  const bool is_needed = use == FirstUse::kRun || use == FirstUse::kTransfer;
  if (allocation.ok() || !is_needed || !make_room_ || !make_room_()) return allocation;
  return TryToAllocate(size, use);
}

absl::StatusOr<Allocation> MemoryPool::TryToAllocate(int64_t size, FirstUse use) {
  absl::StatusOr<PooledBlock> block = Take(size, use);
  if (!block.ok()) return Refuse(size, block.status());
  if (group_ != nullptr && !block->freed_at) {
    if (const absl::Status status = Commit(block->memory, size); !status.ok()) {
      backend_.Free(block->memory);
      std::unique_lock lock(mutex_);
      Count(-size, use == FirstUse::kScratch);
      lock.unlock();
      return Refuse(size, status);
    }
  }
  return Allocation(block->memory,
                    {this, size, std::move(block->last_use), use == FirstUse::kScratch});
}

absl::Status MemoryPool::Refuse(int64_t size, const absl::Status& cause) const {
  return Annotate(absl::StrCat("cannot allocate ", size, " bytes on device ", device_, ", with ",
                               Stats().bytes_in_use, " of ", limit_, " bytes in use"),
                  cause);
}

absl::StatusOr<MemoryPool::PooledBlock> MemoryPool::Take(int64_t size, FirstUse use) {
  const std::lock_guard lock(mutex_);
  if (size > limit_ - (static_cast<int64_t>(stats_.bytes_in_use) - scratch_bytes_)) {
    return absl::ResourceExhaustedError("out of memory");
  }
  TENON_ASSIGN_OR_RETURN(PooledBlock block, Obtain(CapacityFor(size), use));
  Count(size, use == FirstUse::kScratch);
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  stats_.largest_allocation = std::max<uint64_t>(stats_.largest_allocation, size);
  ++stats_.allocation_count;
  return block;
}

void MemoryPool::Count(int64_t bytes, bool is_scratch) {
  stats_.bytes_in_use += bytes;
  if (is_scratch) scratch_bytes_ += bytes;
}

// A cgroup grants any address space, and kills the process when too many pages are used. So this
// looks for room first, and then takes the pages, which the next look must count.
absl::Status MemoryPool::Commit(TenonMemory* memory, int64_t size) {
  const auto fits = [&] { return size <= group_->limit - group_->BytesHeld(); };
  unchecked_bytes_ += size;
  if (unchecked_bytes_ >= kBytesBetweenChecks) {
    if (!fits()) {
      Janitor::OfProcess().EmptyAll();
      if (!fits()) {
        return absl::ResourceExhaustedError(absl::StrCat("the cgroup's processes hold ",
                                                         group_->BytesHeld(), " of its ",
                                                         group_->limit, " bytes"));
      }
    }
    unchecked_bytes_ = 0;
  }
  void* address = backend_.host_memory()->address(backend_.handle(), memory);
  TouchPages({static_cast<std::byte*>(address), static_cast<size_t>(size)},
             backend_.thread_count());
  return absl::OkStatus();
}

absl::StatusOr<MemoryPool::PooledBlock> MemoryPool::Obtain(int64_t capacity, FirstUse use) {
  PooledBlock block = young_.Take(capacity, use);
  if (block.memory == nullptr) block = old_.Take(capacity, use);
  if (block.memory != nullptr) return block;

  LearnFromMiss(capacity);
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

// A loop with slow steps loses a block once, and keeps it from then on.
void MemoryPool::LearnFromMiss(int64_t capacity) {
  const auto found = retentions_.find(capacity);
  if (found == retentions_.end() || !found->second.idle_since) return;
  const Time pause = CoarseNow() - *found->second.idle_since;
  found->second = {.patience = pause <= kLongestAwaitedPause ? 2 * pause : Time()};
}

// To give back the arena of a large step would make the next one wait for the device.
int64_t MemoryPool::RoomInGeneration() const {
  const int64_t largest = CapacityFor(static_cast<int64_t>(stats_.largest_allocation));
  return generation_limit_ + (keeps_largest_ ? largest : 0);
}

void MemoryPool::Release(PooledBlock block, int64_t size, bool is_scratch) noexcept {
  if (backend_.owning_process().is_inherited()) return;
  TenonMemory* const memory = block.memory;
  const int64_t capacity = CapacityFor(size);
  block.freed_at = CoarseNow();
  std::unique_lock lock(mutex_);
  Count(-size, is_scratch);
  const int64_t room = RoomInGeneration();
  const auto keep = [&] {
    if (young_.bytes + capacity > room) {
      Free(old_);
      std::swap(young_, old_);
    }
    young_.blocks[capacity].push_back(std::move(block));
    young_.bytes += capacity;
  };
  if (capacity > room || !Attempt(keep)) backend_.Free(memory);

  if (is_watched_ || young_.bytes + old_.bytes + capacity < kLeastWorthGivingBack) return;
  is_watched_ = true;
  lock.unlock();
  Attempt([&] { Janitor::OfProcess().Watch(this); });
}

void MemoryPool::TakeIdle(Generation& generation, Spare which, std::vector<TenonMemory*>& taken) {
  const Time now = CoarseNow();
  for (auto& [capacity, blocks] : generation.blocks) {
    Retention& retention = retentions_[capacity];
    const Time oldest_kept = now - std::max(retention.patience, kLeastPatience);
    taken.reserve(taken.size() + blocks.size());
    const size_t count = std::erase_if(blocks, [&](const PooledBlock& block) {
      if (which == Spare::kIdle && (block.freed_at >= oldest_kept || !block.is_idle()))
        return false;
      retention.idle_since = block.freed_at;
      taken.push_back(block.memory);
      return true;
    });
    generation.bytes -= capacity * static_cast<int64_t>(count);
  }
}

bool MemoryPool::GiveBack(Spare which) noexcept {
  std::vector<TenonMemory*> taken;
  std::unique_lock lock(mutex_);
  const int64_t before = young_.bytes + old_.bytes;
  Attempt([&] {
    TakeIdle(old_, which, taken);
    TakeIdle(young_, which, taken);
  });
  const int64_t after = young_.bytes + old_.bytes;
  is_watched_ = after > 0;
  untrimmed_bytes_ += before - after;
  const bool trims = untrimmed_bytes_ >= (after > 0 ? kLeastWorthTrimming : 1);
  if (trims) untrimmed_bytes_ = 0;
  lock.unlock();  // Unmapping takes time.
  for (TenonMemory* memory : taken) backend_.Free(memory);
  const auto trim = backend_.table().trim;
  if (trims && trim != nullptr) trim(backend_.handle(), device_);
  return after == 0;
}

void MemoryPool::Free(Generation& generation) {
  for (const auto& [capacity, blocks] : generation.blocks) {
    for (const PooledBlock& block : blocks) backend_.Free(block.memory);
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
