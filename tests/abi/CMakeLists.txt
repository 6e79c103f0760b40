# Compiling this is the test.
add_library(abi_layout OBJECT layout.cc)
target_include_directories(abi_layout PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(abi_layout PRIVATE tenon_headers)

# The sample plugin and a client, as they are when built against the headers of 1.0.
file(GLOB sample_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/samples/plugin/*.c)
add_library(tenon_plugin_v1_0 MODULE ${sample_sources})
target_include_directories(tenon_plugin_v1_0 PRIVATE v1_0)
target_compile_options(tenon_plugin_v1_0 PRIVATE -O0 -Wno-unused-parameter)
target_link_libraries(tenon_plugin_v1_0 PRIVATE m)
set_target_properties(tenon_plugin_v1_0 PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(abi_client client.c)
target_include_directories(abi_client PRIVATE v1_0 ${PROJECT_SOURCE_DIR})
target_compile_options(abi_client PRIVATE -Wno-unused-parameter)
target_link_libraries(abi_client PRIVATE $<LINK_ONLY:tenon> tenon_no_disk_cache)
set_target_properties(abi_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(abi_client tenon_plugin_cpu tenon_plugin_v1_0)
add_test(NAME abi_old_client COMMAND abi_client cpu)
add_test(NAME abi_old_plugin COMMAND abi_client $<TARGET_FILE:tenon_plugin_v1_0>)

add_test(NAME abi_check COMMAND ${TENON_TEST_PYTHON} -m pytest -q -p no:cacheprovider
  ${CMAKE_CURRENT_SOURCE_DIR}/test_check.py)
