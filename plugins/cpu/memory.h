// The device's memory, which is the host's.
#pragma once

#include <cstddef>
#include <cstdint>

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

// memcpy, on all threads if it is large.
void Copy(const TenonHost& host, void* destination, const void* source, uint64_t size);

}  // namespace tenon::plugin::cpu
