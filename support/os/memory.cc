#include "os/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

namespace tenon::os {

// Maps more than is needed, then trims both ends to leave an aligned block.
void* MapHugePages(uint64_t size) {
  void* mapping = mmap(nullptr, size + kHugePageBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const uint64_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePageBytes;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + size, kHugePageBytes - lead);
  madvise(block, size, MADV_HUGEPAGE);
  return block;
}

void UnmapPages(void* address, uint64_t size) { munmap(address, size); }

void TrimHeap() { malloc_trim(0); }

int64_t PhysicalMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

uint64_t FreeStackBytes() {
  thread_local void* lowest = nullptr;
  thread_local size_t bytes = 0;
  pthread_attr_t attributes;
  if (bytes == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
  }
  const uintptr_t room =
      reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - reinterpret_cast<uintptr_t>(lowest);
  return room <= bytes ? room : 0;  // A coroutine runs outside its thread's stack.
}

}  // namespace tenon::os
