// Small programs, and ways to run them and to hold them up.
#pragma once

#include <functional>
#include <future>

#include "absl/strings/str_replace.h"
#include "tests/api/client_fixture.h"

namespace tenon {

// In these, VECTOR stands for tensor<2xf32>.
inline constexpr char kAdd[] = R"(
  func.func @main(%x: VECTOR, %y: VECTOR) -> VECTOR {
    %sum = stablehlo.add %x, %y : VECTOR
    return %sum : VECTOR
  })";

inline constexpr char kAccumulate[] = R"(
  func.func @main(%x: VECTOR {tf.aliasing_output = 0 : i32}, %y: VECTOR) -> VECTOR {
    %sum = stablehlo.add %x, %y : VECTOR
    return %sum : VECTOR
  })";

// Sends its argument on channel 3 and returns what it receives on channel 4.
inline constexpr char kRoundTrip[] = R"(
  func.func @main(%x: VECTOR) -> VECTOR {
    %start = stablehlo.create_token : !stablehlo.token
    %sent = "stablehlo.send"(%x, %start) {is_host_transfer = true,
        channel_handle = #stablehlo.channel_handle<handle = 3, type = 2>}
        : (VECTOR, !stablehlo.token) -> !stablehlo.token
    %got:2 = "stablehlo.recv"(%sent) {is_host_transfer = true,
        channel_handle = #stablehlo.channel_handle<handle = 4, type = 3>}
        : (!stablehlo.token) -> (VECTOR, !stablehlo.token)
    return %got#0 : VECTOR
  })";

inline Computation Read(const std::string& text, const char* vector = "tensor<2xf32>") {
  const std::string source = absl::StrReplaceAll(text, {{"VECTOR", vector}});
  const TenonReadOptions options = {sizeof options, "test.mlir"};
  return Create(tenon_computation_destroy, tenon_computation_read, source.data(), source.size(),
                &options);
}

// Runs a program with one result.
inline Buffer Call(const Executable& executable, const std::vector<Buffer>& arguments,
                   TenonExecuteOptions options = {}) {
  std::vector<TenonBuffer*> inputs;
  for (const Buffer& argument : arguments) inputs.push_back(argument.get());
  options.struct_size = sizeof options;
  TenonBuffer* result = nullptr;
  Check(
      tenon_execute(executable.get(), inputs.data(), inputs.size(), &options, &result, 1, nullptr));
  return {result, tenon_buffer_destroy};
}

inline Event ReadyEvent(const Buffer& buffer) {
  return Create(tenon_event_destroy, tenon_buffer_ready_event, buffer.get());
}

// The host's side of kRoundTrip.
struct Host {
  std::function<TenonError*(Floats&)> transform;
  Floats values = {};

  static TenonError* Send(void* context, int64_t channel, const TenonShape* shapes,
                          void* const* data, size_t count) {
    EXPECT_EQ(channel, 3);
    EXPECT_EQ(count, 1);
    Host& host = *static_cast<Host*>(context);
    host.values.assign(static_cast<float*>(data[0]),
                       static_cast<float*>(data[0]) + shapes->dims[0]);
    return host.transform(host.values);
  }
  static TenonError* Receive(void* context, int64_t channel, const TenonShape*, void* const* data,
                             size_t) {
    EXPECT_EQ(channel, 4);
    std::ranges::copy(static_cast<Host*>(context)->values, static_cast<float*>(data[0]));
    return nullptr;
  }
  TenonExecuteOptions options() { return {.send = Send, .receive = Receive, .context = this}; }
};

class Programs : public ClientFixture {
 protected:
  Executable Compile(const Computation& computation, TenonCompileOptions options = {},
                     int device = 0) {
    options.struct_size = sizeof options;
    return Create(tenon_executable_destroy, tenon_compile, client_.get(), device, computation.get(),
                  &options);
  }
  TenonExecutableInfo Info(const Executable& executable) {
    return *tenon_executable_info(executable.get());
  }

  // Returns {1, 2}, but holds up the device until the gate opens.
  Buffer Stall() { return Call(Compile(Read(kRoundTrip)), {Upload({1, 2})}, stalling_.options()); }

  std::promise<void> gate_;
  Host stalling_ = {[this](Floats&) {
    gate_.get_future().wait();
    return nullptr;
  }};
};

}  // namespace tenon
