# Builds as part of Tenon, or by itself against an installed one:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(TenonSamplePlugin LANGUAGES C)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_library(tenon_plugin_sample MODULE plugin.c interpreter.c arithmetic.c)
set_target_properties(tenon_plugin_sample PROPERTIES
  C_STANDARD 99 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden)
target_compile_options(tenon_plugin_sample PRIVATE -pedantic -Wno-unused-parameter -ffp-contract=off)
target_link_libraries(tenon_plugin_sample PRIVATE m)

if(PROJECT_IS_TOP_LEVEL)
  # A plugin needs Tenon's headers and none of its libraries.
  find_path(TENON_INCLUDE_DIR c_api/tenon_plugin.h PATH_SUFFIXES tenon REQUIRED)
  target_include_directories(tenon_plugin_sample PRIVATE ${TENON_INCLUDE_DIR})
  install(TARGETS tenon_plugin_sample DESTINATION .)
else()
  target_link_libraries(tenon_plugin_sample PRIVATE tenon_headers)
  set_target_properties(tenon_plugin_sample PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon)
endif()
