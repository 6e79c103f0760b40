// Finds out, by running a kernel, what Vulkan has no query for.
#pragma once

#include "gpu_vulkan/device/gpu.h"

namespace tenon::plugin::vulkan {

// Of the device's own instructions, for each float type that it has.
struct FloatBehavior {
  bool fuses_fma = true;
  bool keeps_subnormals = true;
};

FloatBehavior Probe(Gpu& gpu);

}  // namespace tenon::plugin::vulkan
