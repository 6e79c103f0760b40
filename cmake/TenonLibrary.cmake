# tenon_add_library(NAME PROGRAM [CPU name] [THREADS count] [ENTRY function] [FAST_MATH])
#
# Compiles the file PROGRAM ahead of time. What links to the target NAME can include NAME.h.
function(tenon_add_library name program)
  cmake_parse_arguments(PARSE_ARGV 2 given FAST_MATH "CPU;THREADS;ENTRY" "")
  if(DEFINED given_UNPARSED_ARGUMENTS OR DEFINED given_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "tenon_add_library: unknown or incomplete arguments: "
                        "${given_UNPARSED_ARGUMENTS} ${given_KEYWORDS_MISSING_VALUES}")
  endif()
  set(options "")
  set(keywords CPU THREADS ENTRY)
  set(flags --target --threads --entry)
  foreach(keyword flag IN ZIP_LISTS keywords flags)
    if(DEFINED given_${keyword})
      list(APPEND options ${flag} "${given_${keyword}}")
    endif()
  endforeach()
  if(given_FAST_MATH)
    list(APPEND options --fast-math)
  endif()

  cmake_path(ABSOLUTE_PATH program)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tenon")
  set(outputs "${folder}/${name}.h" "${folder}/lib${name}.a")
  add_custom_command(OUTPUT ${outputs} DEPENDS "${program}" Tenon::command VERBATIM
    COMMAND Tenon::command aot "${program}" --plugin cpu --name ${name} --out "${folder}" ${options}
    COMMENT "Compiling ${name} with Tenon")

  find_package(Threads REQUIRED)
  add_library(${name} INTERFACE ${outputs})
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "${folder}/lib${name}.a" m Threads::Threads)
endfunction()
