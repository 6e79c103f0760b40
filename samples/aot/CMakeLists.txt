# Builds against an installation: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(SoftmaxDemo LANGUAGES C)

find_package(Tenon REQUIRED)
tenon_add_library(softmax ../programs/softmax.mlir)

add_executable(softmax_demo main.c)
target_link_libraries(softmax_demo PRIVATE softmax)
