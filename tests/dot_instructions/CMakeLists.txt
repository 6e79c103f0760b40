# Generates code for processors that this machine need not have.
find_package(LLVM REQUIRED CONFIG)
if("AArch64" IN_LIST LLVM_TARGETS_TO_BUILD AND "X86" IN_LIST LLVM_TARGETS_TO_BUILD)
  llvm_map_components_to_libnames(llvm_libraries AArch64CodeGen X86CodeGen)
  tenon_test(dot_instructions tenon_llvm_common ${llvm_libraries})
  target_sources(dot_instructions_test PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu/dot_instructions.cc)
endif()
