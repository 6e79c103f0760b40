find_package(CLI11 REQUIRED)

# The ways to drive a plugin and judge its results, which Tenon's own tests use too.
file(GLOB random_sources CONFIGURE_DEPENDS random/*.cc)
add_library(tenon_conform_kit STATIC
  isolation.cc direct/device.cc programs/client.cc ${random_sources})
target_link_libraries(tenon_conform_kit PUBLIC tenon tenon_runtime tenon_reference)
add_dependencies(tenon_conform_kit tenon_plugin_cpu tenon_plugin_sample)

# `tenon conform` starts this program, so that libtenon need not hold the reference evaluator.
file(GLOB sources CONFIGURE_DEPENDS corpus/*.cc suite/*.cc)
add_executable(tenon_conform main.cc report.cc ${sources})
target_link_libraries(tenon_conform PRIVATE tenon_conform_kit tenon_import tenon_tools CLI11::CLI11)
set_target_properties(tenon_conform PROPERTIES OUTPUT_NAME tenon-conform)

# A run's time goes to the plugin and to core, so optimising these would only slow the build.
target_compile_options(tenon_conform_kit PRIVATE -O0)
target_compile_options(tenon_conform PRIVATE -O0)
