// Translates scheduled kernels to SPIR-V.
#pragma once

#include "c_api/tenon_kernel.h"
#include "gpu_vulkan/image.h"
#include "gpu_vulkan/target.h"

namespace tenon::plugin::vulkan {

Image::Kernel Render(const Target& target, const TenonFunction& function);

}  // namespace tenon::plugin::vulkan
