// A physical device: what its driver says of it.
#pragma once

#include <array>

#include "gpu_vulkan/device/instance.h"
#include "gpu_vulkan/target.h"

namespace tenon::plugin::vulkan {

struct Card {
  // Throws what the device lacks, if it is of no use. `unwanted` features are left out.
  Card(const Instance& vk, VkPhysicalDevice handle, uint32_t unwanted);

  // A logical device with one queue, and the features of the target.
  Owned<VkDevice> Open() const;
  // Corrects the figures in the description of the target.
  void Describe(TenonDeviceDescription& description) const;
  std::string name() const { return properties.deviceName; }
  uint64_t MemoryBytes() const;
  // Without the float modes that the device cannot set for just those widths.
  SpirvTarget WithValidModes(SpirvTarget wanted) const;

  const Instance* vk;
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties = {};
  VkPhysicalDeviceMemoryProperties memory = {};
  // No driver says whether its FMA is fused, so that is assumed here.
  SpirvTarget target;
  VkShaderFloatControlsIndependence subnormal_independence;
  VkShaderFloatControlsIndependence rounding_independence;
  std::array<uint8_t, VK_UUID_SIZE> uuid = {};
  uint32_t queue_family = 0;
  uint64_t max_buffer_bytes = 0;
  bool sets_subgroup_size = false;
};

// The usable devices of the best kind: discrete, else integrated, else any, each once. If `wanted`
// is not null, their names contain it. Throws why there are none.
std::vector<Card> FindCards(const Instance& vk, const char* wanted, uint32_t unwanted);

}  // namespace tenon::plugin::vulkan
