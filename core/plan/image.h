#pragma once

#include <cstdint>
#include <string>

#include "core/plan/plan.h"

namespace tenon {

// The outcome of a compilation, on no device yet.
struct Image {
  Plan plan;         // Without its functions.
  std::string code;  // The plugin's.
  int64_t kernel_count = 0;
};

}  // namespace tenon
