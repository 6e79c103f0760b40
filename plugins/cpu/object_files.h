// A compiled module: what `compile` writes and `load` reads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::plugin::cpu {

struct ObjectFiles {
  static constexpr std::string_view kMagic = "TenonCpu1";

  struct Kernel {
    std::string symbol;  // Empty at the position of a subroutine.
    uint64_t binding_count = 0;
    uint64_t scratch_bytes = 0;

    static void Fields(auto& self, auto& archive) {
      archive(self.symbol, self.binding_count, self.scratch_bytes);
    }
  };

  static void Fields(auto& self, auto& archive) {
    archive(self.extensions, self.kernels, self.objects);
  }

  std::vector<std::string> extensions;  // That a CPU needs to run the code.
  std::vector<Kernel> kernels;          // By position in the module.
  std::vector<std::string> objects;     // Relocatable object files.
};

}  // namespace tenon::plugin::cpu
