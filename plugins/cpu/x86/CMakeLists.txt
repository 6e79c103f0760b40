find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tenon_cpu_x86 STATIC ${sources})
target_include_directories(tenon_cpu_x86 SYSTEM PRIVATE ${XBYAK_INCLUDE_DIR})
# Xbyak would otherwise write 32-bit code where the host is no x86-64, and define `and` and `or`.
target_compile_definitions(tenon_cpu_x86 PRIVATE XBYAK64 XBYAK_NO_OP_NAMES)
# At -O2, GCC leaves its loops over moments scalar.
set_source_files_properties(allocator.cc PROPERTIES COMPILE_OPTIONS -O3)
llvm_map_components_to_libnames(llvm_libraries mcdisassembler ${LLVM_NATIVE_ARCH}Disassembler)
target_link_libraries(tenon_cpu_x86 PRIVATE tenon_llvm_common tenon_support ${llvm_libraries})
