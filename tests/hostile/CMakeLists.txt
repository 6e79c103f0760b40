add_library(tenon_plugin_failing MODULE plugin/failing_plugin.cc)
target_link_libraries(tenon_plugin_failing PRIVATE tenon_headers ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_plugin_failing PRIVATE CPU_PLUGIN="$<TARGET_FILE:tenon_plugin_cpu>")
set_target_properties(tenon_plugin_failing PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

tenon_test(hostile tenon absl::strings Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(hostile_test PRIVATE
  FAILING_PLUGIN="$<TARGET_FILE:tenon_plugin_failing>")
add_dependencies(hostile_test tenon_plugin_cpu tenon_plugin_failing)
