# Installs the library, headers, programs and package files so that the prefix can be moved.
# Plugins install themselves, into `tenon/` beside the library.

include(CMakePackageConfigHelpers)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tenon_command tenon_conform device_query PROPERTIES
  INSTALL_RPATH $ORIGIN/${lib_from_bin})
install(TARGETS tenon_conform device_query)

# A vendor has only the installation.
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/tenon)
install(DIRECTORY samples/plugin DESTINATION ${CMAKE_INSTALL_DATADIR}/tenon/samples
        PATTERN build EXCLUDE)

set_target_properties(tenon_headers PROPERTIES EXPORT_NAME headers)
set_target_properties(tenon_command PROPERTIES EXPORT_NAME command)
install(TARGETS tenon tenon_headers tenon_command EXPORT Tenon)
install(DIRECTORY include/c_api include/cpp_api DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tenon)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/TenonConfig.cmake cmake/TenonLibrary.cmake
              ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tenon.pc.in tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
