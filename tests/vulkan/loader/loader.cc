#include <dlfcn.h>

#include <string_view>
#include <utility>

#include "disguise.h"

namespace {

PFN_vkEnumeratePhysicalDevices real_enumerate;
PFN_vkGetPhysicalDeviceProperties real_outline;
PFN_vkGetPhysicalDeviceProperties2 real_describe;
PFN_vkCmdDispatch real_dispatch;
PFN_vkQueueSubmit real_submit;
uint64_t recorded_groups;

VkResult Enumerate(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  uint32_t real_count = *count;
  const VkResult result = real_enumerate(instance, &real_count, devices);
  *count = real_count * TheDisguise()->listings;
  for (uint32_t i = real_count; devices != nullptr && i < *count; ++i)
    devices[i] = devices[i - real_count];
  return result;
}

void Outline(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  real_outline(device, properties);
  if (const auto& edit = TheDisguise()->edit_device) edit(*properties);
}

void Describe(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real_describe(device, properties);
  const Disguise& disguise = *TheDisguise();
  for (auto* part = static_cast<VkBaseOutStructure*>(properties->pNext); part; part = part->pNext) {
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES &&
        disguise.edit_identity) {
      disguise.edit_identity(*reinterpret_cast<VkPhysicalDeviceVulkan11Properties*>(part));
    }
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES &&
        disguise.edit_floats) {
      disguise.edit_floats(*reinterpret_cast<VkPhysicalDeviceVulkan12Properties*>(part));
    }
  }
}

void Dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  recorded_groups += uint64_t{x} * y * z;
  real_dispatch(commands, x, y, z);
}

VkResult Submit(VkQueue queue, uint32_t count, const VkSubmitInfo* submissions, VkFence fence) {
  const uint64_t groups = std::exchange(recorded_groups, 0);
  if (groups > 0) TheDisguise()->groups_by_submission.push_back(groups);
  return real_submit(queue, count, submissions, fence);
}

template <typename Function>
PFN_vkVoidFunction Replace(PFN_vkVoidFunction found, Function& real, Function replacement) {
  real = reinterpret_cast<Function>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(replacement);
}

}  // namespace

Disguise* TheDisguise() {
  static Disguise disguise;
  return &disguise;
}

// Only for a machine that has the real loader.
extern "C" __attribute__((visibility("default"))) PFN_vkVoidFunction
vkGetInstanceProcAddr(VkInstance instance, const char* function) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr"));
  const PFN_vkVoidFunction found = find(instance, function);
  const std::string_view name = function;
  if (name == "vkEnumeratePhysicalDevices") return Replace(found, real_enumerate, Enumerate);
  if (name == "vkGetPhysicalDeviceProperties") return Replace(found, real_outline, Outline);
  if (name == "vkGetPhysicalDeviceProperties2") return Replace(found, real_describe, Describe);
  if (name == "vkCmdDispatch") return Replace(found, real_dispatch, Dispatch);
  return name == "vkQueueSubmit" ? Replace(found, real_submit, Submit) : found;
}
