#pragma once

#include <string>

namespace tenon {

// Bytes that change whenever the loaded library that holds `address` is built differently: the
// linker's build id or, if it has none, its file's size and time.
std::string BuildIdOf(const void* address);

}  // namespace tenon
