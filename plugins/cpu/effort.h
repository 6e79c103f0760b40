#pragma once

#include <cstddef>

#include "c_api/tenon_kernel.h"

namespace tenon::plugin::cpu {

// A core of ABI 1.0 states none.
inline int64_t EffortFor(const TenonFunction& function) {
  const bool is_stated = function.struct_size > offsetof(TenonFunction, effort);
  return is_stated ? function.effort : int64_t{TENON_EFFORT_FULL};
}

}  // namespace tenon::plugin::cpu
