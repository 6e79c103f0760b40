// What `compile` writes and `load` reads, and what a dispatch tells a kernel.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::plugin::vulkan {

struct CompiledModule {
  static constexpr std::string_view kMagic = "TenonVulkan2";

  struct Kernel {
    std::string name;
    std::string spirv;
    uint64_t binding_count = 0;
    uint64_t shared_bytes = 0;
    uint64_t reports_cut_loops = 0;
    uint64_t threads = 0;           // Of a task.
    uint64_t steps_per_thread = 0;  // An estimate, in simple instructions.

    static void Fields(auto& self, auto& archive) {
      archive(self.name, self.spirv, self.binding_count, self.shared_bytes, self.reports_cut_loops,
              self.threads, self.steps_per_thread);
    }
  };

  static void Fields(auto& self, auto& archive) { archive(self.target, self.kernels); }

  std::string target;
  std::vector<Kernel> kernels;  // By position in the module.
};

// The push constants, which fill the 128 bytes that every device has.
struct Arguments {
  static constexpr size_t kMaxBindings = 13;

  uint64_t first_task = 0;
  uint64_t zero = 0;    // A value that the driver's compiler cannot fold.
  uint64_t report = 0;  // The address of a word, which is set if the driver cuts a loop short.
  // Their addresses. If there are more, the first is that of a table of them all.
  std::array<uint64_t, kMaxBindings> bindings = {};
};

}  // namespace tenon::plugin::vulkan
