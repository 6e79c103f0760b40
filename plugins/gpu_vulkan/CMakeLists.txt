# Only headers are needed: the Vulkan loader is opened at run time.
find_path(TENON_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include)
find_path(TENON_SPIRV_INCLUDE_DIR spirv/unified1/spirv.hpp HINTS ENV VULKAN_SDK
          PATH_SUFFIXES include)
if(NOT TENON_VULKAN_INCLUDE_DIR OR NOT TENON_SPIRV_INCLUDE_DIR)
  message(STATUS "Skipping the Vulkan plugin: the headers of Vulkan or SPIR-V were not found "
                 "(install libvulkan-dev and spirv-headers, or set VULKAN_SDK)")
  return()
endif()
file(STRINGS ${TENON_VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h has_vulkan_1_3
     REGEX "^#define VK_VERSION_1_3 ")
if(NOT has_vulkan_1_3)
  message(STATUS "Skipping the Vulkan plugin: Vulkan's headers are older than 1.3")
  return()
endif()

tenon_plugin(vulkan tenon_lapack tenon_support)
file(GLOB sources CONFIGURE_DEPENDS device/*.cc spirv/*.cc)
target_sources(tenon_plugin_vulkan PRIVATE ${sources})
target_include_directories(tenon_plugin_vulkan SYSTEM PRIVATE ${TENON_VULKAN_INCLUDE_DIR}
                                                              ${TENON_SPIRV_INCLUDE_DIR})
