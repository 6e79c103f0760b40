#include "common/lapack/lapack.h"

#include <dlfcn.h>

#include "common/failure.h"
#include "os/process.h"

namespace tenon::plugin {

void Lapack::Open() {
  std::call_once(opened_, [&] {
    handle_ = dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle_) {
      problem_ = dlerror();
      return;
    }
    path_ = os::LibraryPathOf(Find("dgetrf_"));
    const ThreadControls found = {
        reinterpret_cast<int (*)()>(Find("openblas_get_num_threads")),
        reinterpret_cast<void (*)(int)>(Find("openblas_set_num_threads"))};
    if (found.count && found.set_count) thread_controls_ = found;
  });
}

void* Lapack::Find(std::string_view symbol) const {
  // The OpenBLAS in SciPy's wheels has a prefix on every name.
  for (const char* prefix : {"scipy_", ""}) {
    if (void* address = dlsym(handle_, (prefix + std::string(symbol)).c_str())) return address;
  }
  return nullptr;
}

const std::string& Lapack::path() {
  Open();
  return path_;
}

const ThreadControls& Lapack::thread_controls() {
  Open();
  return thread_controls_;
}

void* Lapack::Routine(std::string_view name) {
  Open();
  if (void* routine = handle_ ? Find(std::string(name) + "_") : nullptr) return routine;
  const std::string cause = handle_ ? name_ + " has no " + std::string(name) : problem_;
  throw Failure(TENON_UNIMPLEMENTED,
                "it needs LAPACK, but " + cause +
                    "; install OpenBLAS, or name a library in the option lapack (TENON_LAPACK)");
}

}  // namespace tenon::plugin
