add_library(tenon_plugin_faulty MODULE faulty_plugin.cc)
target_compile_options(tenon_plugin_faulty PRIVATE -O0)
target_link_libraries(tenon_plugin_faulty PRIVATE tenon_headers ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_plugin_faulty PRIVATE SAMPLE="$<TARGET_FILE:tenon_plugin_sample>")
set_target_properties(tenon_plugin_faulty PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME conform_command COMMAND ${TENON_TEST_PYTHON} -m pytest -q -p no:cacheprovider
                                      ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py)
set_property(TEST conform_command PROPERTY ENVIRONMENT
  COMMAND=$<TARGET_FILE:tenon_command> FAULTY_PLUGIN=$<TARGET_FILE:tenon_plugin_faulty>)

set(sample ${PROJECT_SOURCE_DIR}/samples/plugin)
add_library(tenon_plugin_claiming MODULE claiming_plugin.c ${sample}/interpreter.c ${sample}/arithmetic.c)
target_include_directories(tenon_plugin_claiming PRIVATE ${sample})
target_compile_options(tenon_plugin_claiming PRIVATE -Wno-unused-parameter -ffp-contract=off)
target_link_libraries(tenon_plugin_claiming PRIVATE tenon_headers m)
set_target_properties(tenon_plugin_claiming PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME conform_claims COMMAND tenon_command conform --plugin $<TARGET_FILE:tenon_plugin_claiming> --filter claim)

add_test(NAME conform_cpu COMMAND tenon_command conform --plugin cpu)

# The others get every rule and a sample of the rest; scripts/release-check runs all.
function(conform_sample plugin)
  set(conform tenon_command conform --plugin ${plugin})
  add_test(NAME conform_${plugin}_rules COMMAND ${conform} --filter rule/ --filter control/ ${ARGN})
  add_test(NAME conform_${plugin}_some COMMAND ${conform} --stride 13)
endfunction()
conform_sample(sample)
if(TARGET tenon_plugin_cuda)
  conform_sample(cuda --filter group/ --filter claim/)
  set_tests_properties(conform_cuda_rules conform_cuda_some PROPERTIES ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:$<TARGET_PROPERTY:cuda_standin,LIBRARY_FOLDER>)
endif()
