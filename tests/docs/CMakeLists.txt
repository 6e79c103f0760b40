# The manual's C and C++ blocks, compiled and run. Each source here supplies what a page's blocks
# take for granted, includes them by the names that extract.cmake gives, and checks their results.

# tenon_use_blocks(TARGET PAGE) lets a target's sources include the blocks of docs/PAGE.md.
function(tenon_use_blocks target page)
  set(markdown ${PROJECT_SOURCE_DIR}/docs/${page}.md)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/blocks/${page})
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/extract.cmake)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  add_custom_command(OUTPUT ${folder}/extracted DEPENDS ${markdown} ${script} ${sources} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPAGE=${markdown} -DFOLDER=${folder} "-DSOURCES=${sources}"
            -P ${script})
  set_source_files_properties(${sources} PROPERTIES OBJECT_DEPENDS ${folder}/extracted)
  target_include_directories(${target} PRIVATE ${folder} ${PROJECT_SOURCE_DIR})
endfunction()

function(tenon_page_test page)
  add_executable(docs_${page} ${ARGN})
  tenon_use_blocks(docs_${page} ${page})
  target_compile_options(docs_${page} PRIVATE -O0 -Wno-unused-parameter)
  target_link_libraries(docs_${page} PRIVATE tenon tenon_no_disk_cache)
  set_target_properties(docs_${page} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(docs_${page} tenon_plugin_cpu)
  add_test(NAME docs_${page} COMMAND docs_${page})
endfunction()

tenon_page_test(binding binding.c)
tenon_page_test(builder builder.c builder.cc)
tenon_page_test(c_api c_api.c first_program.c)
tenon_page_test(devices devices.c)
# With this, ctest ignores the exit status, so the expression also covers the line printed last.
set_tests_properties(docs_c_api PROPERTIES PASS_REGULAR_EXPRESSION "^1 4 9\nPassed\n$")
