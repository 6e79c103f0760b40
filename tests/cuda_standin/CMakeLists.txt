# Stand-ins for NVIDIA's driver and libraries; see README.md. They are never installed.
if(NOT TARGET tenon_plugin_cuda)
  return()
endif()

add_library(cuda_standin_headers INTERFACE)
target_include_directories(cuda_standin_headers SYSTEM INTERFACE ${TENON_CUDA_INCLUDE_DIR})
include_directories(${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})

# The stand-ins run only where they are built, and whole test suites wait for their loops.
set(fast_loops -O2 -ftree-vectorize -march=native -fno-math-errno -fno-trapping-math)

file(GLOB sources CONFIGURE_DEPENDS ptx/*.cc)
add_library(cuda_standin_ptx OBJECT ${sources})
target_link_libraries(cuda_standin_ptx PRIVATE cuda_standin_headers)
target_compile_options(cuda_standin_ptx PRIVATE ${fast_loops})
set_source_files_properties(ptx/syntax.cc ptx/decoder.cc PROPERTIES COMPILE_OPTIONS -O1)

# cuda_standin_library(TARGET NAME VERSION FOLDER) builds libNAME.so.VERSION from FOLDER's sources.
function(cuda_standin_library target name version folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(${target} SHARED ${sources})
  target_link_libraries(${target} PUBLIC cuda_standin_headers)
  # Like NVIDIA's, the libraries stay loaded: deferred work and a thread outlive dlclose.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete,-z,defs,-Bsymbolic)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

file(STRINGS ${TENON_CUDA_INCLUDE_DIR}/cuda.h results REGEX "^ +CUDA_(SUCCESS|ERROR_[A-Z0-9_]+) +=")
list(TRANSFORM results REPLACE "^ +([A-Z0-9_]+) +=.*" "{\\1, {\"\\1\"}},\n")
list(JOIN results "" results)
file(CONFIGURE OUTPUT result_names.inc CONTENT "${results}")

cuda_standin_library(cuda_standin_driver cuda 1 driver)
target_link_libraries(cuda_standin_driver PRIVATE cuda_standin_ptx Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(cuda_standin_driver PRIVATE -O1)

cuda_standin_library(cuda_standin_cublaslt cublasLt 13 cublaslt)
target_link_libraries(cuda_standin_cublaslt PRIVATE cuda_standin_driver)
target_compile_options(cuda_standin_cublaslt PRIVATE -O0)
set_source_files_properties(cublaslt/multiply.cc PROPERTIES COMPILE_OPTIONS "${fast_loops}")

# Tests that load the stand-ins depend on this, and put its LIBRARY_FOLDER in LD_LIBRARY_PATH.
add_custom_target(cuda_standin DEPENDS cuda_standin_driver cuda_standin_cublaslt)
set_target_properties(cuda_standin PROPERTIES LIBRARY_FOLDER ${CMAKE_CURRENT_BINARY_DIR})

if(TENON_NCCL_INCLUDE_DIR)
  cuda_standin_library(cuda_standin_nccl nccl 2 nccl)
  target_include_directories(cuda_standin_nccl SYSTEM PUBLIC ${TENON_NCCL_INCLUDE_DIR})
  target_link_libraries(cuda_standin_nccl PRIVATE cuda_standin_driver)
  target_compile_options(cuda_standin_nccl PRIVATE -O0)
  add_dependencies(cuda_standin cuda_standin_nccl)
endif()

# cuda_standin_optional(HEADER NAME VERSION ARITHMETIC) builds the folder NAME if the header is there.
function(cuda_standin_optional header name version arithmetic)
  if(NOT EXISTS ${TENON_CUDA_INCLUDE_DIR}/${header} AND NOT EXISTS ${TENON_CUDNN_INCLUDE_DIR}/${header})
    return()
  endif()
  cuda_standin_library(cuda_standin_${name} ${name} ${version} ${name})
  target_link_libraries(cuda_standin_${name} PRIVATE cuda_standin_driver)
  target_compile_options(cuda_standin_${name} PRIVATE -O0)
  set_source_files_properties(${name}/${arithmetic} PROPERTIES COMPILE_OPTIONS "${fast_loops}")
  add_dependencies(cuda_standin cuda_standin_${name})
endfunction()

if(TENON_CUDNN_INCLUDE_DIR)
  target_include_directories(cuda_standin_headers SYSTEM INTERFACE ${TENON_CUDNN_INCLUDE_DIR})
endif()
cuda_standin_optional(cudnn_graph.h cudnn 9 convolve.cc)
cuda_standin_optional(cufft.h cufft 12 cufft.cc)
cuda_standin_optional(cusolverDn.h cusolver 12 factorizations.cc)

add_subdirectory(tests)
