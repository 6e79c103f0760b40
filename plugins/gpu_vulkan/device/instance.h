// The Vulkan loader, opened at run time, and an instance of it.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/failure.h"

// clang-format off
#define TENON_VULKAN_FUNCTIONS(X) \
  X(vkAllocateCommandBuffers) X(vkAllocateMemory) X(vkBeginCommandBuffer) X(vkBindBufferMemory) \
  X(vkCmdBindPipeline) X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdPipelineBarrier) \
  X(vkCmdPushConstants) X(vkCreateBuffer) X(vkCreateCommandPool) X(vkCreateComputePipelines) \
  X(vkCreateDevice) X(vkCreatePipelineCache) X(vkCreatePipelineLayout) X(vkCreateSemaphore) \
  X(vkCreateShaderModule) X(vkDestroyBuffer) X(vkDestroyCommandPool) X(vkDestroyDevice) \
  X(vkDestroyPipeline) X(vkDestroyPipelineCache) X(vkDestroyPipelineLayout) X(vkDestroySemaphore) \
  X(vkDestroyShaderModule) X(vkEndCommandBuffer) X(vkEnumerateDeviceExtensionProperties) \
  X(vkEnumeratePhysicalDevices) X(vkFreeMemory) X(vkGetBufferDeviceAddress) \
  X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceProperties) \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkGetSemaphoreCounterValue) X(vkMapMemory) X(vkQueueSubmit) X(vkQueueWaitIdle) \
  X(vkResetCommandBuffer) X(vkWaitSemaphores)
// clang-format on

namespace tenon::plugin::vulkan {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

// Throws "cannot `action`" and the cause, unless the result is a success.
void Check(VkResult result, std::string_view action);

class Instance {
 public:
  // `loader` may be null. If it `validates`, Khronos's layer checks all calls and their order.
  Instance(const char* loader, bool validates);

  VkInstance handle() const { return instance_.get(); }
  // Throws the first of the validation layer's findings since the last call, if there is one.
  void ThrowFindings() const;

#define TENON_DECLARE_FUNCTION(name) PFN_##name name = nullptr;
  TENON_VULKAN_FUNCTIONS(TENON_DECLARE_FUNCTION)
#undef TENON_DECLARE_FUNCTION

 private:
  template <typename Function>
  Function Find(const char* name) const;
  void Create(const void* validation);
  static VkBool32 Hear(VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                       const VkDebugUtilsMessengerCallbackDataEXT* data, void* self);

  PFN_vkGetInstanceProcAddr find_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::string finding_;
  Owned<VkInstance> instance_;
  Owned<VkDebugUtilsMessengerEXT> messenger_;
};

}  // namespace tenon::plugin::vulkan
