# tenon_plugin(NAME [LIBRARIES...]) builds the sources of the current folder as a plugin.
function(tenon_plugin name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  set(target tenon_plugin_${name})
  set(exports ${PROJECT_SOURCE_DIR}/plugins/common/exports.map)
  add_library(${target} MODULE ${sources})
  target_link_libraries(${target} PRIVATE tenon_plugin_common ${ARGN})
  target_compile_definitions(${target} PRIVATE TENON_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined
                                        $<$<CONFIG:Release>:-s>)
  set_target_properties(${target} PROPERTIES
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon)
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon)
  set_property(GLOBAL APPEND PROPERTY TENON_PLUGINS ${target})
endfunction()

# Plugins see this folder, support/ and the public headers, never core.
add_library(tenon_plugin_common INTERFACE)
target_include_directories(tenon_plugin_common INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_plugin_common INTERFACE tenon_headers)

# Debian keeps each LLVM in a folder of its own. Set LLVM_DIR to use another.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-22 /usr/lib/llvm-21 /usr/lib/llvm-20
                                        /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "Tenon needs LLVM 19 or later, but ${LLVM_DIR} has ${LLVM_VERSION}")
endif()

add_subdirectory(common/lapack)
add_subdirectory(llvm_common)
add_subdirectory(cpu)
add_subdirectory(gpu_cuda)
add_subdirectory(gpu_vulkan)
