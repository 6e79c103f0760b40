// The device's memory, which is the host's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "c_api/tenon_plugin.h"

struct TenonMemory {
  // Aligned to 64 bytes, or if it is large to a huge page. Throws if the system refuses.
  explicit TenonMemory(uint64_t least_size);
  explicit TenonMemory(void* borrowed) : address(static_cast<std::byte*>(borrowed)) {}
  ~TenonMemory();
  TenonMemory(const TenonMemory&) = delete;
  TenonMemory& operator=(const TenonMemory&) = delete;

  std::byte* address = nullptr;
  uint64_t size = 0;  // As allocated, or 0 if the bytes are borrowed.
};

namespace tenon::plugin::cpu {

inline std::byte* AddressOf(const TenonBinding& binding) {
  return binding.memory ? binding.memory->address + binding.offset : nullptr;
}

// memcpy, on all threads if it is large.
void Copy(const TenonHost& host, void* destination, const void* source, uint64_t size);

}  // namespace tenon::plugin::cpu
