// A LAPACK library that is opened when it is first needed.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "common/lapack/library_threads.h"

namespace tenon::plugin {

class Lapack {
 public:
  // `name` is what dlopen takes, or null for the system's library.
  explicit Lapack(const char* name) : name_(name ? name : "liblapack.so.3") {}

  // The file that was found, or an empty string.
  const std::string& path();
  // A routine with 32-bit integers, such as "dgetrf". Throws a Failure that says why there is none.
  void* Routine(std::string_view name);
  const ThreadControls& thread_controls();

 private:
  void Open();
  void* Find(std::string_view symbol) const;

  const std::string name_;
  std::once_flag opened_;
  void* handle_ = nullptr;  // Never closed, since the library may have started threads.
  std::string path_;
  std::string problem_;
  ThreadControls thread_controls_;
};

}  // namespace tenon::plugin
