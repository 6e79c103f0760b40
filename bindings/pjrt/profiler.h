// The extension through which a framework's profiler starts, stops and collects Tenon's trace.
#pragma once

#include "abi.h"

namespace tenon::pjrt {

struct ProfilerFunctions;
extern const ProfilerFunctions kProfilerFunctions;

struct ProfilerExtension {
  explicit constexpr ProfilerExtension(const Extension* next)
      : extension{sizeof(ProfilerExtension), Extension::kProfiler, next} {}

  Extension extension;
  const ProfilerFunctions* functions = &kProfilerFunctions;
  int64_t context_id = 0;  // Only for a caller's own copy, among the arguments of a call.
};

}  // namespace tenon::pjrt
