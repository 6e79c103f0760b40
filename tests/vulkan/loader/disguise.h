// What tests share with the loader of this folder, which stands before the real one. It makes the
// machine's device look like others, and notes what is submitted.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <functional>
#include <vector>

struct Disguise {
  int listings = 1;  // Of each device.
  // Each gets what the driver has said, when a device is examined.
  std::function<void(VkPhysicalDeviceProperties&)> edit_device;
  std::function<void(VkPhysicalDeviceVulkan11Properties&)> edit_identity;
  std::function<void(VkPhysicalDeviceVulkan12Properties&)> edit_floats;
  std::vector<uint64_t> groups_by_submission;
};

extern "C" __attribute__((visibility("default"))) Disguise* TheDisguise();
