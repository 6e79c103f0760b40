# The program behind scripts/compare-kernels.
add_executable(print_kernels main.cc ${PROJECT_SOURCE_DIR}/conform/corpus/checks.cc
                             ${PROJECT_SOURCE_DIR}/conform/corpus/test_program.cc)
target_compile_options(print_kernels PRIVATE -O0)
target_link_libraries(print_kernels PRIVATE tenon_conform_kit tenon_import tenon_tools)
set_target_properties(print_kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
