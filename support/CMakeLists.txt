# What core, the plugins and ahead-of-time libraries share. It sees only the public headers.
file(GLOB sources CONFIGURE_DEPENDS executor/*.c os/*.cc)
add_library(tenon_support STATIC ${sources})
target_include_directories(tenon_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_support PUBLIC tenon_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_support PRIVATE _GNU_SOURCE)
set_target_properties(tenon_support PROPERTIES C_STANDARD 11)
