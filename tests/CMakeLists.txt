find_package(GTest REQUIRED)

add_library(tenon_no_disk_cache OBJECT no_disk_cache.cc)

# tenon_test(NAME [LIBRARIES...]) builds the sources of the current folder as the test NAME_test.
function(tenon_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  # Test bodies are slow to optimise and gain nothing from it.
  target_compile_options(${name}_test PRIVATE -O0)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE
    ${ARGN} tenon_no_disk_cache GTest::gmock GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS gtest)
endfunction()

# scripts/test makes this environment.
set(TENON_TEST_PYTHON ${PROJECT_BINARY_DIR}/venv/bin/python CACHE STRING
    "A Python that has JAX and pytest")

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
