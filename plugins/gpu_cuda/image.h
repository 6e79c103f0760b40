// A compiled module: what `compile` writes and `load` reads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/serialization.h"

namespace tenon::plugin::cuda {

struct Image {
  static constexpr std::string_view kMagic = "TenonCuda2";

  struct Kernel {
    std::string name;
    uint64_t part = 0;
    uint64_t binding_count = 0;
    uint64_t group_size = 0;
    uint64_t dynamic_shared_bytes = 0;

    static void Fields(auto& self, auto& archive) {
      archive(self.name, self.part, self.binding_count, self.group_size, self.dynamic_shared_bytes);
    }
  };

  static void Fields(auto& self, auto& archive) {
    archive(self.capability, self.kernels, self.parts);
  }

  uint64_t capability = 0;         // The least that a device needs, such as 90.
  std::vector<Kernel> kernels;     // By position in the module.
  std::vector<std::string> parts;  // PTX modules.
};

// The prefix keeps names apart from PTX's own.
inline std::string SymbolOf(const std::string& kernel_name) { return "tenon_" + kernel_name; }

}  // namespace tenon::plugin::cuda
