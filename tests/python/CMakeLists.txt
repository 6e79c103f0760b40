file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "python_\\1" name ${file})
  add_test(NAME ${name} COMMAND ${TENON_TEST_PYTHON} -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()

# Under its own name, Tenon serves callbacks, donation and JAX's cache in other ways.
foreach(name jax_arrays jax_callbacks jax_programs process_life)
  add_test(NAME python_${name}_as_tenon
    COMMAND ${TENON_TEST_PYTHON} -m pytest -q -p no:cacheprovider --platform-name tenon
            ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(python_${name}_as_tenon PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()

set_property(TEST python_claims APPEND PROPERTY ENVIRONMENT
  CLAIMING_PLUGIN=$<TARGET_FILE:tenon_plugin_claiming>)

if(TARGET cuda_standin)
  set_tests_properties(python_accumulation python_cuda python_cuda_libraries python_jax_profiler
    python_matrix_units python_schedules
    PROPERTIES
    ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:$<TARGET_PROPERTY:cuda_standin,LIBRARY_FOLDER>)
  set_property(TEST python_accumulation python_schedules
    APPEND PROPERTY ENVIRONMENT CUDA_STANDIN_MULTIPROCESSORS=8)
  set_property(TEST python_matrix_units
    APPEND PROPERTY ENVIRONMENT OTHER_UNITS_PLUGIN=$<TARGET_FILE:tenon_plugin_other_units>)
endif()
