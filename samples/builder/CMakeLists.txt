# Builds as part of Tenon, or by itself against an installation.
cmake_minimum_required(VERSION 3.25)
project(BuilderSample LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Tenon REQUIRED)
endif()

add_executable(builder_sample softmax.cc)
target_compile_features(builder_sample PRIVATE cxx_std_20)
target_link_libraries(builder_sample PRIVATE Tenon::tenon)
