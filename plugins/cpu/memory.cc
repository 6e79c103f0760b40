#include "cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

#include "common/failure.h"
#include "common/parallel_for.h"

namespace tenon::plugin::cpu {
namespace {

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kHugePage = 2 << 20;
constexpr uint64_t kLargestPage = 64 << 10;  // Of the ordinary kind, on any architecture.
constexpr uint64_t kMaxSize = uint64_t{1} << 62;
constexpr uint64_t kMaxKeptScratch = 64 << 20;
constexpr uint64_t kBytesPerCopyTask = 512 << 10;

uint64_t RoundUp(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

bool IsMapped(uint64_t size) { return size >= kHugePage; }

uint64_t AllocatedSize(uint64_t size) {
  return RoundUp(size, IsMapped(size) ? kLargestPage : kAlignment);
}

// Maps more than is needed, then trims both ends to leave an aligned block.
void* MapHugePages(uint64_t size) {
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const uint64_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + size, kHugePage - lead);
  madvise(block, size, MADV_HUGEPAGE);
  return block;
}

}  // namespace

TenonMemory AllocateBlock(uint64_t size) {
  const uint64_t allocated = AllocatedSize(size);
  void* address = nullptr;
  if (size <= kMaxSize) {
    address =
        IsMapped(allocated) ? MapHugePages(allocated) : std::aligned_alloc(kAlignment, allocated);
  }
  if (!address) {
    throw Failure(TENON_RESOURCE_EXHAUSTED, "cannot allocate " + std::to_string(size) + " bytes");
  }
  return {static_cast<std::byte*>(address), allocated};
}

void FreeBlock(TenonMemory block) {
  if (IsMapped(block.size)) {
    munmap(block.address, block.size);
  } else if (block.size > 0) {
    std::free(block.address);
  }
}

TenonMemory ScratchCache::Take(uint64_t size) {
  TenonMemory block;
  if (const std::scoped_lock lock(mutex_); !blocks_.empty()) {
    block = blocks_.back();
    blocks_.pop_back();
  }
  if (block.size >= size) return block;
  FreeBlock(block);
  return AllocateBlock(size);
}

void ScratchCache::Keep(TenonMemory block) {
  if (block.size > kMaxKeptScratch) return FreeBlock(block);
  const std::scoped_lock lock(mutex_);
  blocks_.push_back(block);
}

void ScratchCache::Clear() {
  const std::scoped_lock lock(mutex_);
  std::ranges::for_each(blocks_, FreeBlock);
  blocks_.clear();
}

void Copy(const TenonHost& host, void* destination, const void* source, uint64_t size) {
  const auto tasks = static_cast<int64_t>(RoundUp(size, kBytesPerCopyTask) / kBytesPerCopyTask);
  ParallelFor(host, tasks, [&](int64_t task) {
    const uint64_t offset = task * kBytesPerCopyTask;
    std::memcpy(static_cast<std::byte*>(destination) + offset,
                static_cast<const std::byte*>(source) + offset,
                std::min(kBytesPerCopyTask, size - offset));
  });
}

}  // namespace tenon::plugin::cpu
