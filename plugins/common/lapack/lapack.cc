#include "common/lapack/lapack.h"

#include <dlfcn.h>

#include "common/failure.h"

namespace tenon::plugin {

void Lapack::Open() {
  std::call_once(opened_, [&] {
    handle_ = dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle_) problem_ = dlerror();
    Dl_info info;
    if (handle_ && dladdr(Find("dgetrf"), &info) != 0) path_ = info.dli_fname;
  });
}

void* Lapack::Find(std::string_view routine) const {
  // The OpenBLAS in SciPy's wheels has a prefix on every name.
  for (const char* prefix : {"scipy_", ""}) {
    const std::string symbol = prefix + std::string(routine) + "_";
    if (void* address = dlsym(handle_, symbol.c_str())) return address;
  }
  return nullptr;
}

const std::string& Lapack::path() {
  Open();
  return path_;
}

void* Lapack::Routine(std::string_view name) {
  Open();
  if (void* routine = handle_ ? Find(name) : nullptr) return routine;
  const std::string cause = handle_ ? name_ + " has no " + std::string(name) : problem_;
  throw Failure(TENON_UNIMPLEMENTED,
                "it needs LAPACK, but " + cause +
                    "; install OpenBLAS, or name a library in the option lapack (TENON_LAPACK)");
}

}  // namespace tenon::plugin
