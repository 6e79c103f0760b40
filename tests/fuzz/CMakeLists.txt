add_library(tenon_fuzz_targets STATIC targets/targets.cc
            ${PROJECT_SOURCE_DIR}/bindings/pjrt/compile_options.cc
            ${PROJECT_SOURCE_DIR}/bindings/pjrt/error.cc)
target_include_directories(tenon_fuzz_targets SYSTEM PRIVATE ${TENON_PROTOZERO_INCLUDE_DIR})
target_link_libraries(tenon_fuzz_targets PUBLIC tenon_import tenon_store tenon_tools)
target_compile_definitions(tenon_fuzz_targets PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

tenon_test(fuzz tenon_fuzz_targets)

# The `fuzz` preset builds this. Otherwise it is only compiled, as libFuzzer has the main function.
add_library(fuzzer_entry OBJECT targets/fuzzer.cc)
target_link_libraries(fuzzer_entry PUBLIC tenon_fuzz_targets)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry -fsanitize=fuzzer)
endif()
