// Kernels to PTX.
#pragma once

#include "c_api/tenon_plugin.h"
#include "gpu_cuda/target.h"

namespace tenon::plugin::cuda {

// Writes a serialised Image. Needs no driver.
void Compile(const TenonHost& host, const Target& target, const TenonModule& module,
             const TenonCompileOutput& output);

}  // namespace tenon::plugin::cuda
