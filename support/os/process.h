// The process's environment, and the libraries that it has loaded.
#pragma once

#include <string>
#include <vector>

namespace tenon::os {

// Null if it is not set. Always null in a privileged process, which must not let its invoker choose
// libraries to load or folders to write.
const char* EnvironmentVariable(const char* name);

std::vector<std::string> LoadedLibraryPaths();

// Of the loaded library that holds `address`. Empty if there is none.
std::string LibraryPathOf(const void* address);

// Bytes that change whenever that library is built differently: the linker's build id or, if it has
// none, its file's size and time.
std::string BuildIdOf(const void* address);

}  // namespace tenon::os
