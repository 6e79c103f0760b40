// How the entry points of the libraries' stand-ins count calls and report misuse.
#pragma once

#include <cstring>

#include "sibling.h"

namespace cuda_standin {

// Status is the library's type of results, whose success is 0.
template <typename Status>
struct Refused {
  Status status;
  const char* message;
};

template <typename Status>
void RefuseUnless(bool condition, Status status, const char* message) {
  if (!condition) throw Refused<Status>{status, message};
}

template <typename Status, typename Body>
Status CallOfLibrary(const char* function, const Body& body) {
  if (const int code = NoteCall(function)) return static_cast<Status>(code);
  try {
    body();
    return Status{};
  } catch (const Refused<Status>& refusal) {
    if (*refusal.message != '\0') Diagnose(function, refusal.message);
    return refusal.status;
  }
}

template <typename Status>
CUcontext CurrentContextOr(Status status) {
  CUcontext context = nullptr;
  RefuseUnless(cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr, status,
               "the thread has no current context");
  return context;
}

inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// For deferred work: leaves a workspace as a library might.
inline void Scribble(CUdeviceptr workspace, size_t bytes) {
  if (bytes > 0) std::memset(Resolve(workspace, bytes), kPoison, bytes);
}

}  // namespace cuda_standin
