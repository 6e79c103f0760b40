llvm_map_components_to_libnames(llvm_libraries
  orcjit ${LLVM_NATIVE_ARCH}CodeGen ${LLVM_NATIVE_ARCH}Desc ${LLVM_NATIVE_ARCH}Info)
tenon_plugin(cpu tenon_cpu_standalone tenon_cpu_x86 tenon_lapack tenon_llvm_common tenon_support
             ${llvm_libraries})

add_subdirectory(gloo)
add_subdirectory(standalone)
add_subdirectory(x86)
