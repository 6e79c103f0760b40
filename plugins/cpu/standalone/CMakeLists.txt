# The plugin carries run.c and shared_pool.c as object files, to put into the libraries that it writes.
# They are compiled without the build's flags, which may need a sanitizer or a particular CPU.
set(support ${PROJECT_SOURCE_DIR}/support)
file(GLOB walker_sources run.c runtime.h shared.h ${support}/executor/*.[ch] ${support}/os/*.h
     ${PROJECT_SOURCE_DIR}/include/c_api/tenon_standalone.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${walker_sources})
set(hash "")
foreach(source ${walker_sources})
  file(READ ${source} text)
  string(MD5 hash "${hash}${text}")
endforeach()
set(walker tenon_walker_${hash})

set(embedded ${CMAKE_CURRENT_SOURCE_DIR}/shared.h)
foreach(part run shared_pool)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${part}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${part}.c ${walker_sources} VERBATIM
    COMMAND ${CMAKE_C_COMPILER} -std=c11 -O2 -fPIC -Wall -Wextra -D_GNU_SOURCE
            -DTENON_WALKER=${walker} -DEXECUTOR_FUNCTION=static -Wno-unused-function
            -I${support} -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/plugins
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${part}.c -o ${object})
  list(APPEND embedded ${object})
endforeach()
set_source_files_properties(header.cc library.cc
  PROPERTIES OBJECT_DEPENDS "${embedded}" COMPILE_DEFINITIONS
  "TENON_WALKER=\"${walker}\";SOURCES=\"${CMAKE_CURRENT_SOURCE_DIR}\";OBJECTS=\"${CMAKE_CURRENT_BINARY_DIR}\"")

add_library(tenon_cpu_standalone STATIC header.cc library.cc)
target_link_libraries(tenon_cpu_standalone PRIVATE tenon_llvm_common tenon_support LLVMObject)
target_compile_definitions(tenon_cpu_standalone PRIVATE TENON_VERSION="${PROJECT_VERSION}")
