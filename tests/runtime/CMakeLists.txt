# One source, built whole and with each of its planted faults.
set(folder ${PROJECT_BINARY_DIR}/tests/fake_plugins)
add_custom_target(fake_plugins)
foreach(kind deferred newer_minor shorter_table no_entry too_new too_old incomplete
             failing_open failing_describe no_table incomplete_extension)
  add_library(tenon_plugin_${kind} MODULE fake_plugin.c)
  string(TOUPPER ${kind} macro)
  target_compile_definitions(tenon_plugin_${kind} PRIVATE FAKE_${macro})
  target_compile_options(tenon_plugin_${kind} PRIVATE -Wno-unused-parameter)
  target_link_libraries(tenon_plugin_${kind} PRIVATE tenon_headers Threads::Threads)
  set_target_properties(tenon_plugin_${kind} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(fake_plugins tenon_plugin_${kind})
endforeach()

tenon_test(runtime tenon_runtime tenon_cache)
target_compile_definitions(runtime_test PRIVATE FAKE_PLUGIN_FOLDER="${folder}")
add_dependencies(runtime_test fake_plugins)
