// Programs whose results are easy to know.
#pragma once

#include <thread>

#include "absl/strings/substitute.h"
#include "cpp_api/tenon.h"

namespace tenon {

constexpr int64_t kSide = 128;

inline Buffer Filled(const Client& client, float value) {
  return Buffer::FromHost(client, {TENON_TYPE_F32, {kSide, kSide}},
                          std::vector<float>(kSide * kSide, value));
}

// Doubles a donated matrix of equal elements, by products in a loop that the executor runs, until
// they reach 8. Then it adds `offset`. It has constants, temporaries and reads from the device.
inline Computation Doubler(int offset) {
  return Computation::Read(absl::Substitute(R"(
    !matrix = tensor<$0x$0xf32>
    func.func @main(%x: !matrix {jax.buffer_donor = true}) -> !matrix {
      %weights = stablehlo.constant dense<$1> : !matrix
      %r = stablehlo.while(%y = %x) : !matrix cond {
        %corner = stablehlo.slice %y [0:1, 0:1] : (!matrix) -> tensor<1x1xf32>
        %first = stablehlo.reshape %corner : (tensor<1x1xf32>) -> tensor<f32>
        %limit = stablehlo.constant dense<8.0> : tensor<f32>
        %more = stablehlo.compare LT, %first, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %z = stablehlo.dot %y, %weights : (!matrix, !matrix) -> !matrix
        stablehlo.return %z : !matrix
      }
      %pair = stablehlo.constant dense<[$2.0, 0.0]> : tensor<2xf32>
      %pairs = stablehlo.broadcast_in_dim %pair, dims = [1] : (tensor<2xf32>) -> tensor<$3x2xf32>
      %offsets = stablehlo.reshape %pairs : (tensor<$3x2xf32>) -> !matrix
      %sum = stablehlo.add %r, %offsets : !matrix
      return %sum : !matrix
    })",
                                            kSide, 2.0 / kSide, offset, kSide * kSide / 2));
}

// x + offset for a scalar, which runs on the calling thread.
inline Computation Adder(int offset) {
  return Computation::Read(absl::Substitute(R"(
    func.func @main(%x: tensor<i32>) -> tensor<i32> {
      %offset = stablehlo.constant dense<$0> : tensor<i32>
      %sum = stablehlo.add %x, %offset : tensor<i32>
      return %sum : tensor<i32>
    })",
                                            offset));
}

inline Buffer Scalar(const Client& client, int32_t value) {
  return Buffer::FromHost<int32_t>(client, {TENON_TYPE_I32}, {value});
}

// Calls `body` with each number below `count`, all at once.
template <typename Body>
void InThreads(int count, const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

// Threads let go of what they hold a moment after their work has ended.
template <typename Condition>
bool Eventually(const Condition& condition) {
  for (int i = 0; i < 30'000 && !condition(); ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

}  // namespace tenon
