#include "cpu/memory.h"

#include <cstdlib>
#include <string>

#include "common/failure.h"
#include "common/parallel_for.h"
#include "executor/kernel.h"
#include "llvm/Support/MathExtras.h"
#include "os/memory.h"

using namespace tenon;

namespace {

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kLargestPage = 64 << 10;  // Of the ordinary kind, on any architecture.
constexpr uint64_t kMaxSize = uint64_t{1} << 62;

bool IsMapped(uint64_t size) { return size >= os::kHugePageBytes; }

uint64_t AllocatedSize(uint64_t size) {
  return llvm::alignTo(size, IsMapped(size) ? kLargestPage : kAlignment);
}

}  // namespace

TenonMemory::TenonMemory(uint64_t least_size) : size(AllocatedSize(least_size)) {
  if (least_size <= kMaxSize) {
    address = static_cast<std::byte*>(IsMapped(size) ? os::MapHugePages(size)
                                                     : std::aligned_alloc(kAlignment, size));
  }
  if (address) return;
  throw plugin::Failure(TENON_RESOURCE_EXHAUSTED,
                        "cannot allocate " + std::to_string(least_size) + " bytes");
}

TenonMemory::~TenonMemory() {
  if (IsMapped(size)) {
    os::UnmapPages(address, size);
  } else if (size > 0) {
    std::free(address);
  }
}

void plugin::cpu::Copy(const TenonHost& host, void* destination, const void* source,
                       uint64_t size) {
  char* first = static_cast<char*>(const_cast<void*>(source));
  void* const bindings[] = {first, destination, first + size};
  ParallelFor(host, CopyTaskCount(size),
              [&](int64_t task) { CopyKernel(bindings, task, nullptr); });
}
