# Only the Toolkit's headers are needed: NVIDIA's libraries are opened at run time.
find_path(TENON_CUDA_INCLUDE_DIR cublasLt.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH ENV CUDA_HOME
  PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include
  DOC "The headers of the CUDA Toolkit, version 12.1 or later")
if(NOT EXISTS ${TENON_CUDA_INCLUDE_DIR}/cuda.h)
  message(STATUS "Skipping the CUDA plugin: the CUDA Toolkit's headers were not found "
                 "(set CUDAToolkit_ROOT)")
  return()
endif()
file(STRINGS ${TENON_CUDA_INCLUDE_DIR}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
if(cuda_version LESS 12010)
  message(STATUS "Skipping the CUDA plugin: the CUDA Toolkit is older than 12.1")
  return()
endif()
if(NOT NVPTX IN_LIST LLVM_TARGETS_TO_BUILD)
  message(STATUS "Skipping the CUDA plugin: ${LLVM_DIR} has no NVPTX target")
  return()
endif()

llvm_map_components_to_libnames(llvm_libraries NVPTXCodeGen NVPTXDesc NVPTXInfo)
tenon_plugin(cuda tenon_lapack tenon_llvm_common ${llvm_libraries} ${CMAKE_DL_LIBS})
target_include_directories(tenon_plugin_cuda SYSTEM PRIVATE ${TENON_CUDA_INCLUDE_DIR})

find_path(TENON_NCCL_INCLUDE_DIR nccl.h HINTS ${TENON_CUDA_INCLUDE_DIR})
if(TENON_NCCL_INCLUDE_DIR)
  target_include_directories(tenon_plugin_cuda SYSTEM PRIVATE ${TENON_NCCL_INCLUDE_DIR})
else()
  message(STATUS "The CUDA plugin will not use NCCL: nccl.h was not found")
endif()

find_path(TENON_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${TENON_CUDA_INCLUDE_DIR})
if(TENON_CUDNN_INCLUDE_DIR)
  target_include_directories(tenon_plugin_cuda SYSTEM PRIVATE ${TENON_CUDNN_INCLUDE_DIR})
else()
  message(STATUS "The CUDA plugin will not use cuDNN: cudnn_graph.h was not found")
endif()
