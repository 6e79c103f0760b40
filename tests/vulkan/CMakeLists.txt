if(NOT TARGET tenon_plugin_vulkan)
  return()
endif()

add_library(disguising_loader MODULE loader/loader.cc)
target_include_directories(disguising_loader SYSTEM PRIVATE ${TENON_VULKAN_INCLUDE_DIR})
target_link_libraries(disguising_loader PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(disguising_loader PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

tenon_test(vulkan tenon_conform_kit)
target_include_directories(vulkan_test SYSTEM PRIVATE ${TENON_VULKAN_INCLUDE_DIR})
add_dependencies(vulkan_test tenon_plugin_vulkan disguising_loader)
