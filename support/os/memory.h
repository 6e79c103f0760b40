// The system's memory.
#pragma once

#include <cstdint>

namespace tenon::os {

inline constexpr uint64_t kHugePageBytes = 2 << 20;

// Aligned to a huge page, or null. `size` is a multiple of the ordinary page.
void* MapHugePages(uint64_t size);
void UnmapPages(void* address, uint64_t size);

// Gives the system the free pages of the C library's heap, which otherwise shrinks only at its end.
void TrimHeap();

int64_t PhysicalMemoryBytes();

// How far the calling thread's stack can still grow, or 0 if that is unknown.
uint64_t FreeStackBytes();

}  // namespace tenon::os
