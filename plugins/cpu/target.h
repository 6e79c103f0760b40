// The CPUs that code can be generated for.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "llvm_common/code_generator.h"

namespace tenon::plugin::cpu {

inline constexpr const char* kHostTarget = "host";

struct Processor {
  std::string name;
  Machine machine;
  std::vector<std::string> extensions;  // Of the instruction set, sorted: "avx2", "neon".

  bool Has(const std::string& extension) const {
    return std::ranges::binary_search(extensions, extension);
  }
};

// The first call also initialises LLVM.
const Processor& HostTarget();

// "host", or LLVM's name for a CPU of the host's architecture, such as "x86-64-v3".
Processor TargetNamed(const std::string& name);

void Describe(const Processor& target, int thread_count, bool generates_directly,
              TenonDeviceDescription& description);

}  // namespace tenon::plugin::cpu
