// What the tests of the GPU plugins share.
#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "conform/direct/device.h"

namespace tenon::test {

using Ints = std::vector<int32_t>;
using ThreadBody = std::function<void(Code&, Reg thread)>;

inline Ints Iota(size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

// As Device::GroupKernel, for tests that may have no device.
inline Function GroupKernel(int subgroup_size, int binding_count, int threads,
                            const ThreadBody& emit) {
  Code code({.vector_bytes = 16, .subgroup_size = subgroup_size});
  emit(code, code.Thread(threads));
  Function function = code.Finish();
  function.binding_count = binding_count;
  return function;
}

inline auto Throws(const std::string& text) {
  return testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(text));
}

}  // namespace tenon::test
