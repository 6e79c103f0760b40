// A client of the CUDA plugin, and small programs for it.
#pragma once

#include <numeric>

#include "absl/strings/substitute.h"
#include "tests/api/client_fixture.h"
#include "tests/cuda/standin.h"

namespace tenon::test {

using Dims = std::vector<int64_t>;

inline constexpr TenonOption kCuda = {"plugin", "cuda"};
inline constexpr TenonOption kNoDriver = {"cuda_driver", "/nonexistent/libcuda.so.1"};

inline constexpr char kDouble[] = R"(
  func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4xf32> {
    %y = stablehlo.add %x, %x : tensor<4xf32>
    return %y : tensor<4xf32>
  })";

inline Executable Compile(const Client& client, const std::string& text, int device = 0,
                          TenonCompileOptions options = {}) {
  const TenonReadOptions read = {sizeof read, "test.mlir"};
  const Computation computation =
      Create(tenon_computation_destroy, tenon_computation_read, text.data(), text.size(), &read);
  options.struct_size = sizeof options;
  options.verify_passes = 1;
  return Create(tenon_executable_destroy, tenon_compile, client.get(), device, computation.get(),
                &options);
}

inline Buffer Upload(const Client& client, const Floats& values, int device = 0) {
  const auto size = static_cast<int64_t>(values.size());
  const TenonShape shape = {TENON_TYPE_F32, 1, &size};
  return Create(tenon_buffer_destroy, tenon_buffer_from_host, client.get(), device, &shape,
                values.data(), nullptr);
}

inline Buffer CopyTo(const Buffer& buffer, const Client& client, int device) {
  return Create(tenon_buffer_destroy, tenon_buffer_copy, buffer.get(), client.get(), device);
}

inline Buffer Call(const Executable& executable, const Buffer& argument) {
  TenonBuffer* input = argument.get();
  TenonBuffer* result = nullptr;
  Check(tenon_execute(executable.get(), &input, 1, nullptr, &result, 1, nullptr));
  return {result, tenon_buffer_destroy};
}

inline Floats Evaluate(const Client& client, const std::string& text, const Floats& argument) {
  return Download(Call(Compile(client, text), Upload(client, argument)));
}

// A dot of two views of the program's one argument.
struct Dot {
  Dims lhs;
  Dims rhs;
  Dims result;
  std::string axes;
  std::string type = "f32";
  std::string result_type = type;

  static int64_t Count(const Dims& dims) {
    return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
  }
  static std::string Type(const Dims& dims, const std::string& element = "f32") {
    std::string text = "tensor<";
    for (const int64_t size : dims) text += std::to_string(size) + "x";
    return text + element + ">";
  }

  std::string Text() const {
    const std::string whole = Type({Count(lhs) + Count(rhs)});
    const auto view = [&](const char* name, int64_t first, const Dims& dims) {
      return absl::Substitute(R"(
        %$0.1 = stablehlo.slice %x [$1:$2] : ($3) -> $4
        %$0.2 = stablehlo.reshape %$0.1 : ($4) -> $5
        %$0 = stablehlo.convert %$0.2 : ($5) -> $6)",
                              name, first, first + Count(dims), whole, Type({Count(dims)}),
                              Type(dims), Type(dims, type));
    };
    return absl::Substitute(R"(
      func.func @main(%x: $0) -> $1 { $2 $3
        %d = stablehlo.dot_general %a, %b, $4 : ($5, $6) -> $7
        %r = stablehlo.convert %d : ($7) -> $1
        return %r : $1
      })",
                            whole, Type(result), view("a", 0, lhs), view("b", Count(lhs), rhs),
                            axes, Type(lhs, type), Type(rhs, type), Type(result, result_type));
  }

  // Small integers, whose sums are exact in any order.
  Floats Argument() const {
    Floats values(Count(lhs) + Count(rhs));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 1009 % 7) - 3;
    return values;
  }
};

inline const Dot kPlainDot = {{256, 128}, {128, 320}, {256, 320}, "contracting_dims = [1] x [0]"};

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      gpu_ = Open({kCuda});
    } catch (const Error& failure) {
      if (IsStandin()) throw;
      GTEST_SKIP() << failure.what();
    }
  }

  void ExpectAsOnCpu(const Dot& dot) {
    const Floats argument = dot.Argument();
    EXPECT_TRUE(Evaluate(gpu_, dot.Text(), argument) == Evaluate(cpu_, dot.Text(), argument))
        << dot.Text();
  }

  LeakCheck leaks_;
  Client gpu_;
  Client cpu_ = Open({{"plugin", "cpu"}});
};

}  // namespace tenon::test
