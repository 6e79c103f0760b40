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
