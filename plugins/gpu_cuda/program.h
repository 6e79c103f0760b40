// PTX that the driver has compiled and loaded.
#pragma once

#include <string>
#include <vector>

#include "c_api/tenon_plugin.h"
#include "gpu_cuda/context.h"

struct TenonProgram {
  struct Kernel {
    std::string name;
    CUfunction function;
    uint64_t binding_count;
    unsigned group_size;
    unsigned dynamic_shared_bytes;
  };

  // Needs the context to be current, as does the destructor.
  TenonProgram(const TenonHost& host, const tenon::plugin::cuda::Context& context, int32_t device,
               std::string_view code);

  // Throws if the command does not suit any kernel.
  const Kernel& KernelOf(const TenonCommand& command) const;

  int32_t device;
  std::vector<tenon::plugin::cuda::Owned<CUmodule>> modules;
  std::vector<Kernel> kernels;
};
