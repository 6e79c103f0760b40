if(NOT TARGET tenon_plugin_cuda)
  return()
endif()

tenon_test(cuda tenon tenon_conform_kit absl::strings)
target_sources(cuda_test PRIVATE ../api/collectives_test.cc)
set_property(SOURCE ../api/collectives_test.cc PROPERTY COMPILE_DEFINITIONS
             TESTS_CUDA $<$<BOOL:${TENON_NCCL_INCLUDE_DIR}>:TESTS_NCCL>)
target_include_directories(cuda_test SYSTEM PRIVATE ${TENON_CUDA_INCLUDE_DIR})
add_dependencies(cuda_test tenon_plugin_cuda cuda_standin)
set_tests_properties(cuda PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_PROPERTY:cuda_standin,LIBRARY_FOLDER>)

add_library(tenon_plugin_other_units MODULE other_units/plugin.cc)
target_link_libraries(tenon_plugin_other_units PRIVATE tenon_headers ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_plugin_other_units PRIVATE
  CUDA_PLUGIN="$<TARGET_FILE:tenon_plugin_cuda>")
set_target_properties(tenon_plugin_other_units PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
