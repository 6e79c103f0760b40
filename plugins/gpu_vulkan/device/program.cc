#include "gpu_vulkan/device/program.h"

#include <cstring>

#include "common/parallel_for.h"

namespace tenon::plugin::vulkan {

PipelineMaker::PipelineMaker(const Context& context) : context_(context) {
  const Instance& vk = context.vk();
  const VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Arguments)};
  layout_ = context.Create(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout,
                           {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                            .pushConstantRangeCount = 1,
                            .pPushConstantRanges = &arguments},
                           "create a pipeline layout");
  cache_ =
      context.Create(vk.vkCreatePipelineCache, vk.vkDestroyPipelineCache,
                     {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO}, "create a pipeline cache");
}

Owned<VkPipeline> PipelineMaker::Make(const CompiledModule::Kernel& kernel) const {
  const Instance& vk = context_.vk();
  const Card& card = context_.card();
  const std::string action = "load kernel " + kernel.name;
  if (kernel.shared_bytes > card.properties.limits.maxComputeSharedMemorySize) {
    throw Failure(TENON_FAILED_PRECONDITION,
                  "cannot " + action + ": the device has too little shared memory");
  }
  std::vector<uint32_t> words(kernel.spirv.size() / sizeof(uint32_t));
  const size_t size = words.size() * sizeof(uint32_t);
  std::memcpy(words.data(), kernel.spirv.data(), size);
  const Owned<VkShaderModule> module =
      context_.Create(vk.vkCreateShaderModule, vk.vkDestroyShaderModule,
                      {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                       .codeSize = size,
                       .pCode = words.data()},
                      action);
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(card.target.subgroup_size)};
  const VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = card.sets_subgroup_size ? &subgroups : nullptr,
                .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main"},
      .layout = layout()};
  VkPipeline pipeline = nullptr;
  Check(vk.vkCreateComputePipelines(context_.device(), cache_.get(), 1, &info, nullptr, &pipeline),
        action);
  return context_.Own(pipeline, vk.vkDestroyPipeline);
}

}  // namespace tenon::plugin::vulkan

using namespace tenon::plugin;

TenonProgram::TenonProgram(const TenonHost& host, const vulkan::PipelineMaker& maker,
                           const vulkan::CompiledModule& image)
    : kernels(image.kernels.size()) {
  ParallelFor(host, std::ssize(kernels), [&](int64_t i) {
    const vulkan::CompiledModule::Kernel& kernel = image.kernels[i];
    kernels[i] = {kernel.name,    kernel.binding_count,    kernel.reports_cut_loops != 0,
                  kernel.threads, kernel.steps_per_thread, maker.Make(kernel)};
  });
}

const TenonProgram::Kernel& TenonProgram::KernelOf(const TenonCommand& command) const {
  if (command.kernel >= 0 && command.kernel < std::ssize(kernels) &&
      kernels[command.kernel].binding_count <= command.slot_count) {
    return kernels[command.kernel];
  }
  throw Failure(TENON_INVALID_ARGUMENT, "function " + std::to_string(command.kernel) +
                                            " is not a kernel with " +
                                            std::to_string(command.slot_count) + " bindings");
}
