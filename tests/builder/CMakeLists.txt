tenon_test(builder tenon)
add_dependencies(builder_test tenon_plugin_cpu)

add_test(NAME builder_sample COMMAND builder_sample)
set_tests_properties(builder_sample PROPERTIES PASS_REGULAR_EXPRESSION
  "0.333 0.333 0.333 0.212 0.576 0.212 \ncompile .* cache hit: yes")
