add_test(NAME docs COMMAND ${TENON_TEST_PYTHON} -m pytest -q -p no:cacheprovider
                           ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST docs PROPERTY ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})

if(TARGET cuda_standin)
  set_property(TEST docs PROPERTY ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:$<TARGET_PROPERTY:cuda_standin,LIBRARY_FOLDER>)
endif()
