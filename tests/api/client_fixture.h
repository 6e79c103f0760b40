// A client of the C API, with handles that clean up after themselves.
#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

#include "c_api/tenon.h"
#include "cpp_api/tenon_error.h"

namespace tenon {

using Buffer = std::shared_ptr<TenonBuffer>;
using Client = std::shared_ptr<TenonClient>;
using Computation = std::shared_ptr<TenonComputation>;
using Event = std::shared_ptr<TenonEvent>;
using Executable = std::shared_ptr<TenonExecutable>;
using Floats = std::vector<float>;

#define EXPECT_FAILS(statement, expected_code, text)            \
  try {                                                         \
    statement;                                                  \
    ADD_FAILURE() << #statement " succeeded";                   \
  } catch (const Error& failure) {                              \
    EXPECT_EQ(failure.code(), expected_code) << failure.what(); \
    EXPECT_THAT(failure.what(), testing::HasSubstr(text));      \
  }
#define EXPECT_INVALID(statement, text) EXPECT_FAILS(statement, TENON_INVALID_ARGUMENT, text)

// Calls a function whose last parameter gives out a handle.
template <typename Handle, typename Function, typename... Arguments>
std::shared_ptr<Handle> Create(void (*destroy)(Handle*), Function function,
                               Arguments... arguments) {
  Handle* handle = nullptr;
  Check(function(arguments..., &handle));
  return {handle, destroy};
}

inline Client Open(const std::vector<TenonOption>& list) {
  const TenonClientOptions options = {sizeof options, list.data(), list.size()};
  return Create(tenon_client_destroy, tenon_client_create, &options);
}

inline Floats Download(const Buffer& buffer) {
  Floats values(tenon_buffer_size(buffer.get()) / sizeof(float));
  Check(tenon_buffer_to_host(buffer.get(), values.data(), nullptr, nullptr));
  return values;
}

inline std::shared_ptr<const void> Borrow(const Buffer& buffer) {
  const void* data = nullptr;
  const auto loan = Create(tenon_loan_destroy, tenon_buffer_borrow, buffer.get(), &data);
  return {loan, data};
}

class ClientFixture : public testing::Test {
 protected:
  Buffer Upload(const TenonShape& shape, const void* data, const int64_t* strides = nullptr,
                int device = 0) {
    return Create(tenon_buffer_destroy, tenon_buffer_from_host, client_.get(), device, &shape, data,
                  strides);
  }

  Buffer Upload(const Floats& values, int device = 0) {
    const auto size = static_cast<int64_t>(values.size());
    return Upload({TENON_TYPE_F32, 1, &size}, values.data(), nullptr, device);
  }

  TenonMemoryStats Stats() {
    TenonMemoryStats stats = {sizeof stats};
    Check(tenon_device_memory_stats(client_.get(), 0, &stats));
    return stats;
  }

  Client client_ = Open({{"plugin", "cpu"}, {"cpu_devices", "2"}, {"memory_limit", "100000000"}});
};

}  // namespace tenon
