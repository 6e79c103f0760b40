#include "gpu_vulkan/device/card.h"

#include <algorithm>
#include <bit>
#include <cstdio>

namespace tenon::plugin::vulkan {
namespace {

// Wider subgroups leave each thread of an Intel GPU too few registers for a product's tile.
constexpr uint32_t kPreferredSubgroupSize = 16;

// These two are chains, which point into themselves.
struct Properties {
  Properties() = default;
  Properties(const Properties&) = delete;

  VkPhysicalDeviceVulkan13Properties v13 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
  VkPhysicalDeviceVulkan12Properties v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                                            &v13};
  VkPhysicalDeviceVulkan11Properties v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                            &v12};
  VkPhysicalDeviceProperties2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
};

struct Features {
  explicit Features(bool has_float_atomics) { v13.pNext = has_float_atomics ? &atomics : nullptr; }
  Features(const Features&) = delete;

  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDeviceVulkan13Features v13 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                          &v13};
  VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                          &v12};
  VkPhysicalDeviceFeatures2 head = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
};

// For Vulkan's calls that give a count, and then that many items.
template <typename Item, typename List>
std::vector<Item> Enumerate(const List& list) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count);
  list(&count, items.data());
  items.resize(count);
  return items;
}

bool HasExtension(const Card& card, std::string_view name) {
  const auto extensions = Enumerate<VkExtensionProperties>([&](auto count, auto items) {
    Check(card.vk->vkEnumerateDeviceExtensionProperties(card.handle, nullptr, count, items),
          "list a device's extensions");
  });
  return std::ranges::any_of(extensions,
                             [&](const auto& each) { return each.extensionName == name; });
}

void Need(const Card& card, bool is_there, const std::string& what) {
  if (!is_there) throw Failure(TENON_UNAVAILABLE, card.name() + " lacks " + what);
}

// Work in a family without graphics does not hold up the screen.
uint32_t ChooseQueueFamily(const Card& card) {
  const auto families = Enumerate<VkQueueFamilyProperties>([&](auto count, auto items) {
    card.vk->vkGetPhysicalDeviceQueueFamilyProperties(card.handle, count, items);
  });
  const auto merit = [](const VkQueueFamilyProperties& family) {
    if ((family.queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) return 0;
    return family.queueFlags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
  };
  const auto best = std::ranges::max_element(families, {}, merit);
  Need(card, best != families.end() && merit(*best) > 0, "a queue for computing");
  return best - families.begin();
}

SpirvTarget TargetOf(const Properties& properties, const Features& features) {
  const VkPhysicalDeviceVulkan12Properties& floats = properties.v12;
  const bool is_lavapipe = properties.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  SpirvTarget target = {
      static_cast<int>(std::clamp(kPreferredSubgroupSize, properties.v13.minSubgroupSize,
                                  properties.v13.maxSubgroupSize)),
      kFusedFma};
  target.Set(kF64, features.head.features.shaderFloat64);
  target.Set(kExactDivision, is_lavapipe);
  target.Set(kLongLoops, !is_lavapipe);
  target.Set(kNarrowAccess,
             features.v11.storageBuffer16BitAccess && features.v12.storageBuffer8BitAccess);
  target.Set(kAtomic64, features.v12.shaderBufferInt64Atomics);
  target.Set(kAtomicFloatAdd, features.atomics.shaderBufferFloat32AtomicAdd);
  const auto set = [&](Feature modes, bool for_16, bool for_32, bool for_64) {
    target.Set(OfWidth(modes, 16), for_16);
    target.Set(OfWidth(modes, 32), for_32);
    target.Set(OfWidth(modes, 64), for_64);
  };
  set(kSubnormalModes, floats.shaderDenormPreserveFloat16, floats.shaderDenormPreserveFloat32,
      floats.shaderDenormPreserveFloat64);
  set(kIeeeModes,
      floats.shaderRoundingModeRTEFloat16 && floats.shaderSignedZeroInfNanPreserveFloat16,
      floats.shaderRoundingModeRTEFloat32 && floats.shaderSignedZeroInfNanPreserveFloat32,
      floats.shaderRoundingModeRTEFloat64 && floats.shaderSignedZeroInfNanPreserveFloat64);
  return target;
}

// A mode is set for all of the widths that the device ties together, or for none of them.
void DropPartlySetModes(Feature modes, VkShaderFloatControlsIndependence independence,
                        SpirvTarget& target) {
  if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) return;
  const bool frees_32 = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY;
  const auto tied = static_cast<Feature>(frees_32 ? modes & ~OfWidth(modes, 32) : modes);
  target.Set(tied, target.has(tied));
}

// A card has one UUID, whichever driver lists it. The driver that offers the most serves.
void AddOnce(const Card& card, std::vector<Card>& cards) {
  const auto same = std::ranges::find(cards, card.uuid, &Card::uuid);
  if (same == cards.end()) return cards.push_back(card);
  if (std::popcount(card.target.features) > std::popcount(same->target.features)) *same = card;
}

int Merit(const Card& card) {
  if (card.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 3;
  if (card.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return 2;
  return card.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 0 : 1;
}

}  // namespace

Card::Card(const Instance& vk, VkPhysicalDevice handle, uint32_t unwanted)
    : vk(&vk), handle(handle) {
  vk.vkGetPhysicalDeviceProperties(handle, &properties);
  Need(*this, properties.apiVersion >= VK_API_VERSION_1_3, "Vulkan 1.3");
  vk.vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  Properties more;
  vk.vkGetPhysicalDeviceProperties2(handle, &more.head);
  Features features(HasExtension(*this, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME));
  vk.vkGetPhysicalDeviceFeatures2(handle, &features.head);

  target = TargetOf(more, features);
  target.features &= ~unwanted;
  subnormal_independence = more.v12.denormBehaviorIndependence;
  rounding_independence = more.v12.roundingModeIndependence;
  target = WithValidModes(target);
  std::ranges::copy(more.v11.deviceUUID, uuid.begin());
  queue_family = ChooseQueueFamily(*this);
  max_buffer_bytes =
      std::min({more.v11.maxMemoryAllocationSize, more.v13.maxBufferSize, MemoryBytes()});
  sets_subgroup_size = (more.v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;

  const VkPhysicalDeviceLimits& limits = properties.limits;
  const uint64_t group_size = std::min<uint64_t>(
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      uint64_t{more.v13.maxComputeWorkgroupSubgroups} * target.subgroup_size);
  Need(*this, features.head.features.shaderInt64, "64-bit integers");
  Need(*this, more.v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
       "subgroup shuffles");
  Need(*this,
       target.subgroup_size >= 4 &&
           (sets_subgroup_size || more.v13.minSubgroupSize == more.v13.maxSubgroupSize),
       "subgroups of a fixed size of 4 or more");
  Need(*this, group_size >= kMaxGroupSize, "groups of 256 threads");
  Need(*this, limits.maxComputeSharedMemorySize >= kLeastSharedBytes, "32 KiB of shared memory");
}

SpirvTarget Card::WithValidModes(SpirvTarget wanted) const {
  DropPartlySetModes(kSubnormalModes, subnormal_independence, wanted);
  DropPartlySetModes(kIeeeModes, rounding_independence, wanted);
  return wanted;
}

uint64_t Card::MemoryBytes() const {
  uint64_t most = 0;
  for (uint32_t i = 0; i < memory.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = memory.memoryHeaps[i];
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) most = std::max(most, heap.size);
  }
  return most;
}

Owned<VkDevice> Card::Open() const {
  const bool adds_floats = target.has(kAtomicFloatAdd);
  Features features(adds_floats);
  features.head.features.shaderInt64 = true;
  features.head.features.shaderFloat64 = target.has(kF64);
  features.v11.storageBuffer16BitAccess = target.has(kNarrowAccess);
  features.v12.storageBuffer8BitAccess = target.has(kNarrowAccess);
  features.v12.shaderBufferInt64Atomics = target.has(kAtomic64);
  features.atomics.shaderBufferFloat32AtomicAdd = adds_floats;
  // Vulkan 1.3 requires these.
  features.v12.bufferDeviceAddress = true;
  features.v12.timelineSemaphore = true;
  features.v12.vulkanMemoryModel = true;
  features.v13.computeFullSubgroups = true;
  features.v13.subgroupSizeControl = true;

  const float priority = 0.5;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const char* const extension = VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME;
  const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                   .pNext = &features.head,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queue,
                                   .enabledExtensionCount = adds_floats ? 1U : 0U,
                                   .ppEnabledExtensionNames = &extension};
  VkDevice device = nullptr;
  Check(vk->vkCreateDevice(handle, &info, nullptr, &device), "open " + name());
  return {device, [destroy = vk->vkDestroyDevice](VkDevice made) { destroy(made, nullptr); }};
}

// Vulkan gives no counts of units or rates, so those go by the kind of device.
void Card::Describe(TenonDeviceDescription& description) const {
  std::snprintf(description.name, sizeof description.name, "%.127s", properties.deviceName);
  description.memory_bytes = MemoryBytes();
  description.shared_bytes = properties.limits.maxComputeSharedMemorySize;
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return;
  const bool is_cpu = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  description.parallel_units = is_cpu ? 4 : 12;
  description.flops_per_second = is_cpu ? 2e10 : 2e12;
  description.bytes_per_second = is_cpu ? 1e10 : 6e10;
}

std::vector<Card> FindCards(const Instance& vk, const char* wanted, uint32_t unwanted) {
  std::vector<Card> cards;
  std::string reasons;
  for (VkPhysicalDevice handle : Enumerate<VkPhysicalDevice>([&](auto count, auto items) {
         Check(vk.vkEnumeratePhysicalDevices(vk.handle(), count, items), "list Vulkan's devices");
       })) {
    try {
      const Card card(vk, handle, unwanted);
      if (wanted) {
        Need(card, card.name().find(wanted) != std::string::npos,
             "'" + std::string(wanted) + "' in its name");
      }
      AddOnce(card, cards);
    } catch (const Failure& failure) {
      reasons.append(reasons.empty() ? "" : "; ").append(failure.what());
    }
  }
  if (cards.empty())
    throw Failure(TENON_UNAVAILABLE, reasons.empty() ? "Vulkan finds no device" : reasons);
  const int best = Merit(std::ranges::max(cards, {}, Merit));
  std::erase_if(cards, [&](const Card& card) { return Merit(card) < best; });
  return cards;
}

}  // namespace tenon::plugin::vulkan
