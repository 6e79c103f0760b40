file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tenon_lapack STATIC ${sources})
target_link_libraries(tenon_lapack PUBLIC tenon_plugin_common tenon_support)
