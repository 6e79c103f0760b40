// From a kernel function to x86-64 instructions.
#pragma once

#include "cpu/x86/builder.h"
#include "cpu/x86/source.h"

namespace tenon::plugin::cpu::x86 {

struct Lowered {
  Function function;
  uint64_t scratch_bytes = 0;
};

Lowered Lower(const Source& source, const Features& features);

}  // namespace tenon::plugin::cpu::x86
