tenon_test(partition tenon_import tenon_reference)
target_compile_definitions(partition_test PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
