#include "gpu_vulkan/device/instance.h"

#include <dlfcn.h>

#include <cstdio>
#include <utility>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TENON_FIND(name) Find<PFN_##name>(#name)
#include "os/process.h"

namespace tenon::plugin::vulkan {
namespace {

std::pair<TenonCode, std::string> CauseOf(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return {TENON_RESOURCE_EXHAUSTED, "out of host memory"};
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      return {TENON_RESOURCE_EXHAUSTED, "out of device memory"};
    case VK_ERROR_DEVICE_LOST:
      return {TENON_INTERNAL, "the device was lost, as it is after a fault or an overlong kernel"};
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return {TENON_UNAVAILABLE, "no Vulkan driver is installed"};
    case VK_ERROR_INITIALIZATION_FAILED:
      return {TENON_UNAVAILABLE, "no driver could start"};
    case VK_ERROR_LAYER_NOT_PRESENT:
      return {TENON_UNAVAILABLE, "the validation layers are not installed"};
    default:
      return {TENON_INTERNAL, "Vulkan error " + std::to_string(result)};
  }
}

// The library is never closed, since drivers start threads.
PFN_vkGetInstanceProcAddr OpenLoader(const char* name) {
  void* library = dlopen(name ? name : "libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry) return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
  throw Failure(TENON_UNAVAILABLE, std::string("cannot open the Vulkan loader: ") + dlerror());
}

// The loader unloads its drivers with the last instance, and each time Mesa's lose the memory that
// their globals hold.
void KeepDriversLoaded() {
  for (const std::string& path : os::LoadedLibraryPaths()) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library && !dlsym(library, "vk_icdGetInstanceProcAddr")) dlclose(library);
  }
}

}  // namespace

void Check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  const auto [code, cause] = CauseOf(result);
  throw Failure(code, "cannot " + std::string(action) + ": " + cause);
}

template <typename Function>
Function Instance::Find(const char* name) const {
  if (const PFN_vkVoidFunction found = find_(handle(), name))
    return reinterpret_cast<Function>(found);
  throw Failure(TENON_UNAVAILABLE, std::string("the Vulkan loader is too old: it lacks ") + name);
}

Instance::Instance(const char* loader, bool validates) : find_(OpenLoader(loader)) {
  const VkDebugUtilsMessengerCreateInfoEXT listener = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = Hear,
      .pUserData = this};
  const VkValidationFeatureEnableEXT order =
      VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT validation = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                              .pNext = &listener,
                                              .enabledValidationFeatureCount = 1,
                                              .pEnabledValidationFeatures = &order};
  Create(validates ? &validation : nullptr);
#define TENON_BIND_FUNCTION(name) name = TENON_FIND(name);  // NOLINT(bugprone-macro-parentheses)
  TENON_VULKAN_FUNCTIONS(TENON_BIND_FUNCTION)
  if (!validates) return;
  VkDebugUtilsMessengerEXT messenger = nullptr;
  const auto destroy = TENON_FIND(vkDestroyDebugUtilsMessengerEXT);
  Check(TENON_FIND(vkCreateDebugUtilsMessengerEXT)(handle(), &listener, nullptr, &messenger),
        "listen to the validation layers");
  messenger_ = {messenger, [this, destroy](auto made) { destroy(handle(), made, nullptr); }};
}

void Instance::Create(const void* validation) {
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "Tenon",
                                         .apiVersion = VK_API_VERSION_1_3};
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const char* const extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                    VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pNext = validation,
                                     .pApplicationInfo = &application,
                                     .enabledLayerCount = validation ? 1U : 0U,
                                     .ppEnabledLayerNames = &layer,
                                     .enabledExtensionCount = validation ? 2U : 0U,
                                     .ppEnabledExtensionNames = extensions};
  VkInstance instance = nullptr;
  Check(TENON_FIND(vkCreateInstance)(&info, nullptr, &instance), "start Vulkan");
  KeepDriversLoaded();
  const auto destroy =
      reinterpret_cast<PFN_vkDestroyInstance>(find_(instance, "vkDestroyInstance"));
  instance_ = {instance, [destroy](VkInstance made) { destroy(made, nullptr); }};
}

// Prints too, because no call is left to fail for what is found while closing.
VkBool32 Instance::Hear(VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                        const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) {
  std::fprintf(stderr, "tenon: Vulkan validation: %s\n", data->pMessage);
  Instance& instance = *static_cast<Instance*>(self);
  const std::lock_guard lock(instance.mutex_);
  if (instance.finding_.empty()) instance.finding_ = data->pMessage;
  return VK_FALSE;
}

void Instance::ThrowFindings() const {
  const std::lock_guard lock(mutex_);
  if (finding_.empty()) return;
  throw Failure(TENON_INTERNAL, "Vulkan validation: " + std::exchange(finding_, ""));
}

}  // namespace tenon::plugin::vulkan
