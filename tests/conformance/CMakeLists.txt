find_package(CLI11 REQUIRED)

# Not a test of ctest's, because the corpus is not in the repository.
add_executable(conformance_runner checks.cc corpus.cc main.cc test_program.cc)
target_compile_options(conformance_runner PRIVATE -O0)
target_compile_definitions(conformance_runner PRIVATE
  TENON_EXPECTED_FAILURES="${CMAKE_CURRENT_SOURCE_DIR}/expected_failures.txt")
target_link_libraries(conformance_runner PRIVATE
  tenon_test_support tenon_no_disk_cache tenon_import tenon_reference CLI11::CLI11)
set_target_properties(conformance_runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
