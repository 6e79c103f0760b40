tenon_test(property tenon_conform_kit)

foreach(bytes 16 32 64)
  set(plugin tenon_plugin_vector${bytes})
  add_library(${plugin} MODULE vector_plugin/plugin.c)
  target_link_libraries(${plugin} PRIVATE tenon_headers ${CMAKE_DL_LIBS})
  target_compile_definitions(${plugin} PRIVATE
    VECTOR_BYTES=${bytes} CPU_PLUGIN="$<TARGET_FILE:tenon_plugin_cpu>")
  set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(property_test ${plugin})
  target_compile_definitions(property_test PRIVATE
    VECTOR${bytes}_PLUGIN="$<TARGET_FILE:${plugin}>")
endforeach()
target_compile_definitions(tenon_plugin_vector32 PRIVATE WITHOUT_F64)
