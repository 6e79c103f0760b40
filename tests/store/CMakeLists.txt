tenon_test(store tenon_store tenon_import)
target_compile_definitions(store_test PRIVATE TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
