// Finds out, by running a kernel, what Vulkan has no query for.
#pragma once

#include "gpu_vulkan/device/gpu.h"

namespace tenon::plugin::vulkan {

// Of the device's own instructions, for each float type that it has.
struct FloatHabits {
  bool fuses_fma = true;
  bool keeps_subnormals = true;
};

FloatHabits Probe(Gpu& gpu);

}  // namespace tenon::plugin::vulkan
