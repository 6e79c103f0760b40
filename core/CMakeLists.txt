# tenon_layer(NAME [LIBRARIES...]) builds the folder NAME as the static library tenon_NAME.
function(tenon_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(tenon_${name} STATIC ${sources})
  target_link_libraries(tenon_${name} PUBLIC ${ARGN})
endfunction()

tenon_layer(base tenon_headers absl::flat_hash_map absl::statusor absl::str_format absl::strings)
target_include_directories(tenon_base PUBLIC ${PROJECT_SOURCE_DIR})
tenon_layer(ir tenon_base)
tenon_layer(reference tenon_ir)
tenon_layer(target tenon_ir)
tenon_layer(passes tenon_target)
tenon_layer(import tenon_passes)
tenon_layer(kernel tenon_target)
tenon_layer(plan tenon_kernel tenon_passes)
tenon_layer(cache tenon_passes)
tenon_layer(runtime tenon_plan tenon_support)
tenon_layer(store tenon_cache tenon_plan)
# At -O2, GCC leaves its loops scalar.
set_source_files_properties(runtime/collectives/reduce.cc PROPERTIES COMPILE_OPTIONS -O3)

find_path(TENON_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(tenon_base SYSTEM PRIVATE ${TENON_XXHASH_INCLUDE_DIR})

file(GLOB api_sources CONFIGURE_DEPENDS api/*.cc)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
add_library(tenon SHARED ${api_sources})
add_library(Tenon::tenon ALIAS tenon)
target_link_libraries(tenon PUBLIC tenon_headers PRIVATE tenon_import tenon_runtime tenon_store)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
# The library is never unloaded, because its threads outlive the clients that started them. Its
# build id is part of the cache's key.
target_link_options(tenon PRIVATE LINKER:--build-id
  LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES
  LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
