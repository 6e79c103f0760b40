if(NOT TARGET tenon_plugin_vulkan)
  return()
endif()

tenon_test(vulkan tenon_conform_kit)
add_dependencies(vulkan_test tenon_plugin_vulkan)
