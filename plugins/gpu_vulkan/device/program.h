// A program's kernels as pipelines.
#pragma once

#include "gpu_vulkan/compiled_module.h"
#include "gpu_vulkan/device/context.h"

namespace tenon::plugin::vulkan {

// What all of a device's pipelines share.
class PipelineMaker {
 public:
  explicit PipelineMaker(const Context& context);

  VkPipelineLayout layout() const { return layout_.get(); }
  Owned<VkPipeline> Make(const CompiledModule::Kernel& kernel) const;

 private:
  const Context& context_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
};

struct Kernel {
  std::string name;
  uint64_t binding_count = 0;
  bool reports_cut_loops = false;
  uint64_t threads = 0;
  uint64_t steps_per_thread = 0;
  Owned<VkPipeline> pipeline;
};

}  // namespace tenon::plugin::vulkan

struct TenonProgram {
  using Kernel = tenon::plugin::vulkan::Kernel;

  TenonProgram(const TenonHost& host, const tenon::plugin::vulkan::PipelineMaker& maker,
               const tenon::plugin::vulkan::CompiledModule& image);
  const Kernel& KernelOf(const TenonCommand& command) const;

  std::vector<Kernel> kernels;
};
