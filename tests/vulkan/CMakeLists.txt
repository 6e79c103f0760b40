if(NOT TARGET tenon_plugin_vulkan)
  return()
endif()

tenon_test(vulkan tenon_plugin_harness tenon_test_support)
target_sources(vulkan_test PRIVATE ../plugins/opcode_test.cc)
target_compile_definitions(vulkan_test PRIVATE [[TESTED_PLUGINS="vulkan"]])
add_dependencies(vulkan_test tenon_plugin_vulkan)
