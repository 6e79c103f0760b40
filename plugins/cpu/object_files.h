// A compiled module: what `compile` writes and `load` reads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::plugin::cpu {

struct ObjectFiles {
  static constexpr std::string_view kMagic = "TenonCpu2";

  static constexpr uint64_t kNoEntry = UINT64_MAX;

  struct Kernel {
    std::string symbol;  // If it is in an object file.
    uint64_t binding_count = 0;
    uint64_t scratch_bytes = 0;
    uint64_t entry = kNoEntry;  // If it is in the direct code, its offset there.

    static void Fields(auto& self, auto& archive) {
      archive(self.symbol, self.binding_count, self.scratch_bytes, self.entry);
    }
  };

  static void Fields(auto& self, auto& archive) {
    archive(self.extensions, self.kernels, self.objects, self.direct_code);
  }

  std::vector<std::string> extensions;    // That a CPU needs to run the code.
  std::vector<Kernel> kernels;            // By position in the module. A subroutine's is empty.
  std::vector<std::string> objects = {};  // Relocatable object files, from LLVM.
  std::string direct_code = {};           // From the plugin's own generator.
};

}  // namespace tenon::plugin::cpu
