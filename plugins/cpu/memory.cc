#include "cpu/memory.h"

#include <cstdlib>
#include <string>

#include "common/failure.h"
#include "common/parallel_for.h"
#include "executor/kernel.h"
#include "os/memory.h"

namespace tenon::plugin::cpu {
namespace {

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kLargestPage = 64 << 10;  // Of the ordinary kind, on any architecture.
constexpr uint64_t kMaxSize = uint64_t{1} << 62;

uint64_t RoundUp(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

bool IsMapped(uint64_t size) { return size >= os::kHugePageBytes; }

uint64_t AllocatedSize(uint64_t size) {
  return RoundUp(size, IsMapped(size) ? kLargestPage : kAlignment);
}

}  // namespace

TenonMemory AllocateBlock(uint64_t size) {
  const uint64_t allocated = AllocatedSize(size);
  void* address = nullptr;
  if (size <= kMaxSize) {
    address = IsMapped(allocated) ? os::MapHugePages(allocated)
                                  : std::aligned_alloc(kAlignment, allocated);
  }
  if (!address) {
    throw Failure(TENON_RESOURCE_EXHAUSTED, "cannot allocate " + std::to_string(size) + " bytes");
  }
  return {static_cast<std::byte*>(address), allocated};
}

void FreeBlock(TenonMemory block) {
  if (IsMapped(block.size)) {
    os::UnmapPages(block.address, block.size);
  } else if (block.size > 0) {
    std::free(block.address);
  }
}

void Copy(const TenonHost& host, void* destination, const void* source, uint64_t size) {
  char* first = static_cast<char*>(const_cast<void*>(source));
  void* const bindings[] = {first, destination, first + size};
  ParallelFor(host, CopyTaskCount(size),
              [&](int64_t task) { CopyKernel(bindings, task, nullptr); });
}

}  // namespace tenon::plugin::cpu
