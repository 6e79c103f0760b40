# find_package(Tenon) gives Tenon::tenon to frameworks, Tenon::headers to plugins, and
# tenon_add_library() for programs that are compiled ahead of time.
include(${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TenonLibrary.cmake)
