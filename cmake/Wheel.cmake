# What a wheel needs beyond an installation: the shared libraries that a machine may lack.

# A wheel holds no links, so libtenon is named by its soname and a linker script stands in for
# libtenon.so.
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
set(linker_script ${PROJECT_BINARY_DIR}/wheel/libtenon.so)
file(GENERATE OUTPUT ${linker_script} CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:tenon>)\n")
install(CODE [[file(REMOVE ${CMAKE_INSTALL_PREFIX}/lib/libtenon.so)]])
install(FILES ${linker_script} DESTINATION lib)

# Unlike RUNPATH, RPATH also serves the bundled libraries when they look for each other.
get_property(plugins GLOBAL PROPERTY TENON_PLUGINS)
set_target_properties(${plugins} PROPERTIES INSTALL_RPATH $ORIGIN/..)
foreach(target tenon tenon_command tenon_conform ${plugins})
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

install(CODE [[
  file(GLOB binaries ${CMAKE_INSTALL_PREFIX}/bin/* ${CMAKE_INSTALL_PREFIX}/lib/libtenon.so.*
                     ${CMAKE_INSTALL_PREFIX}/lib/tenon/*)
  list(FILTER binaries EXCLUDE REGEX libtenon_gloo)  # It uses the system's Gloo, if there is one.
  # Every Linux system has the libraries of its C and C++ compilers, and zlib.
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binaries} RESOLVED_DEPENDENCIES_VAR needed
       PRE_EXCLUDE_REGEXES "^(ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z|tenon)\\.so)")
  foreach(library ${needed})
    cmake_path(GET library FILENAME soname)
    file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/lib/${soname})
  endforeach()
]])

# The terms of the code that is bundled or linked in, where the system keeps them as Debian does.
string(REGEX MATCH "llvm-[0-9]+" llvm ${LLVM_DIR})
foreach(package libabsl-dev libzstd-dev ${llvm}-dev libxxhash-dev
                libprotozero-dev libcli11-dev nlohmann-json3-dev libxbyak-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION licenses RENAME ${package} OPTIONAL)
endforeach()
