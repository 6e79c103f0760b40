// The device's memory, which is the host's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "c_api/tenon_plugin.h"

struct TenonMemory {
  std::byte* address = nullptr;
  uint64_t size = 0;  // As allocated, or 0 if the bytes are borrowed.
};

namespace tenon::plugin::cpu {

inline std::byte* AddressOf(const TenonBinding& binding) {
  return binding.memory ? binding.memory->address + binding.offset : nullptr;
}

// Both align to 64 bytes, and large blocks to huge pages.
TenonMemory AllocateBlock(uint64_t size);
void FreeBlock(TenonMemory block);

// Large scratch memory, between the tasks that use it. Having the system clear fresh pages would
// cost as much as many a kernel.
class ScratchCache {
 public:
  ScratchCache() = default;
  ~ScratchCache() { Clear(); }
  ScratchCache(const ScratchCache&) = delete;
  ScratchCache& operator=(const ScratchCache&) = delete;

  TenonMemory Take(uint64_t size);  // Of at least that size.
  void Keep(TenonMemory block);
  void Clear();

 private:
  std::mutex mutex_;
  std::vector<TenonMemory> blocks_;  // No more than there have been tasks at once.
};

// memcpy, on all threads if it is large.
void Copy(const TenonHost& host, void* destination, const void* source, uint64_t size);

}  // namespace tenon::plugin::cpu
