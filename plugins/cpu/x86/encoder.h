// Writes a function's bytes.
#pragma once

#include <string>
#include <vector>

#include "cpu/x86/allocator.h"

namespace tenon::plugin::cpu::x86 {

// It runs at any multiple of kCodeAlignment.
inline constexpr size_t kCodeAlignment = 64;

// A jump or call whose last four bytes are the distance to its target.
struct Reference {
  size_t end;
  int64_t target;
};

struct Encoded {
  std::string bytes;  // The constants, and then the code.
  size_t entry = 0;
  std::vector<Reference> calls;  // Of functions, by their positions.
};

Encoded Encode(const Function& function, const Allocation& allocation);

// Makes the reference that ends there lead to `target`.
void Resolve(char* bytes, size_t end, size_t target);

}  // namespace tenon::plugin::cpu::x86
