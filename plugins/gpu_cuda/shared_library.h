// Binds functions that NVIDIA's headers declare to a library that is opened at run time.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "common/failure.h"

// For lists of functions. A header may map a name to a versioned symbol, such as cuMemAlloc_v2, so
// a name is expanded before it is quoted.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_QUOTE(name) #name
#define TENON_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define TENON_BIND_FUNCTION(name) Bind(library, TENON_QUOTE(name), name);
#define TENON_BIND_MEMBER(name) Bind(library, TENON_QUOTE(name), functions_.name);
// NOLINTEND(bugprone-macro-parentheses)

namespace tenon::plugin::cuda {

// The library is never closed, since it may have started threads.
inline void* OpenLibrary(const std::string& name) {
  if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  throw Failure(TENON_UNAVAILABLE, dlerror());
}

// The folders of the option `nvidia_path`, and the one that is beside Tenon's own Python package.
std::vector<std::string> PackageRoots(const TenonHost& host);

template <typename Function>
void Bind(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  if (!function) throw Failure(TENON_UNAVAILABLE, dlerror());
}

}  // namespace tenon::plugin::cuda
