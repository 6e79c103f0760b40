foreach(check library includes headers install privileged)
  add_test(NAME packaging_${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check})
  set_property(TEST packaging_${check} PROPERTY ENVIRONMENT
    SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} LIBRARY=$<TARGET_FILE:tenon>
    LIBDIR=${CMAKE_INSTALL_LIBDIR} CC=${CMAKE_C_COMPILER} CMAKE=${CMAKE_COMMAND})
endforeach()
set_property(TEST packaging_privileged PROPERTY SKIP_RETURN_CODE 77)
