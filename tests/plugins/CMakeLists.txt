add_library(tenon_plugin_harness STATIC harness/device.cc)
target_link_libraries(tenon_plugin_harness PUBLIC tenon_kernel ${CMAKE_DL_LIBS} Threads::Threads)
# The loader expands $ORIGIN to the test's folder, so the build tree can be moved.
target_compile_definitions(tenon_plugin_harness PRIVATE TENON_PLUGIN_FOLDER="$ORIGIN/../lib/tenon")
add_dependencies(tenon_plugin_harness tenon_plugin_cpu tenon_plugin_sample)

tenon_test(plugins tenon_plugin_harness)
set_source_files_properties(opcode_test.cc PROPERTIES
  COMPILE_DEFINITIONS [[TESTED_PLUGINS="cpu","sample"]])
