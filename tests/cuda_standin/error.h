// How every part of the stand-in reports a failure.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>

namespace cuda_standin {

// Thrown inside the stand-in and turned into a result at its entry points.
struct __attribute__((visibility("default"))) Error {
  CUresult code;
  std::string message;  // Printed on stderr, unless empty.
};

inline void Require(bool condition, CUresult code, const char* message = "") {
  if (!condition) throw Error{code, message};
}

// Fills memory that holds no value yet: a NaN in every float format, and -1 as an index.
inline constexpr int kPoison = 0xFF;

}  // namespace cuda_standin
