// Translates scheduled kernels to SPIR-V.
#pragma once

#include "c_api/tenon_kernel.h"
#include "gpu_vulkan/compiled_module.h"
#include "gpu_vulkan/target.h"

namespace tenon::plugin::vulkan {

CompiledModule::Kernel Render(const SpirvTarget& target, const TenonFunction& function);

}  // namespace tenon::plugin::vulkan
