cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 1.0.0 LANGUAGES C CXX)

option(TENON_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(BuildSettings)

find_package(absl REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(samples/plugin)
add_subdirectory(tools)
add_subdirectory(conform)
add_subdirectory(samples/device_query)
add_subdirectory(samples/builder)
add_subdirectory(bindings/pjrt)
add_subdirectory(bindings/python)

include(Install)
if(SKBUILD)
  include(Wheel)
endif()

if(TENON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
