// Programs at and past the limits on nesting and size, by each way in.
#include <gmock/gmock.h>

#include <functional>

#include "cpp_api/tenon_builder.h"
#include "tests/stated_stack.h"

namespace tenon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr TenonType kI32 = TENON_TYPE_I32;
constexpr int kMostLevels = 200;
constexpr int kMostLevelsInText = 196;  // The module, attributes and types take the rest.

Computation Function(const std::function<Value(const Value&)>& body) {
  const Builder builder("level");
  return builder.Build({body(builder.Parameter({kI32}))});
}

Value Next(const Value& x) { return x + x.builder().Scalar(1); }

// Each of these runs `inner` once on a zero.
using Wrap = Value (*)(const Value& x, const Computation& inner);

Value InCall(const Value& x, const Computation& inner) {
  return x.builder().Op("call", {x}, {.computations = {inner}});
}

Value InBranch(const Value& x, const Computation& inner) {
  return x.builder().Op("case", {x, x}, {.computations = {inner, Function(Next)}});
}

Value InBothBranches(const Value& x, const Computation& inner) {
  return x.builder().Op("case", {x, x}, {.computations = {inner, inner}});
}

Value InLoop(const Value& x, const Computation& inner) {
  const auto is_zero = [](const Value& y) { return Compare(y, "EQ", y.builder().Scalar(0)); };
  return x.builder().Op("while", {x}, {.computations = {Function(is_zero), inner}});
}

// Adds one for each level.
Computation Nested(Wrap wrap, int levels) {
  Computation inner = Function(Next);
  while (--levels > 0) inner = Function([&](const Value& x) { return Next(wrap(x, inner)); });
  return inner;
}

std::string Save(const Executable& compiled, const Computation& computation) {
  std::string file;
  const auto append = [](void* context, const void* bytes, size_t size) -> TenonError* {
    static_cast<std::string*>(context)->append(static_cast<const char*>(bytes), size);
    return nullptr;
  };
  Check(tenon_executable_save(compiled.get(), computation.get(), append, &file));
  return file;
}

TEST(Limits, TheDeepestProgramsFitTheStatedStack) {
  for (const Wrap wrap : {InCall, InBranch, InLoop}) {
    OnStatedStack([&] {
      const Client client;
      const Buffer zero = Buffer::FromHost<int32_t>(client, {kI32}, {0});
      const Computation deepest = Nested(wrap, kMostLevels);
      const std::string file = Save(Executable(Client(), deepest), deepest);
      TenonExecutable* loaded = nullptr;
      Check(tenon_executable_load(client.get(), 0, file.data(), file.size(), nullptr, &loaded));
      EXPECT_EQ(Executable(loaded).Run({zero})[0].ToHost<int32_t>()[0], kMostLevels);

      const Computation read = Computation::Read(Nested(wrap, kMostLevelsInText).text());
      EXPECT_EQ(Executable(client, read).Run({zero})[0].ToHost<int32_t>()[0], kMostLevelsInText);
    });
    EXPECT_THAT([&] { Nested(wrap, kMostLevels + 1); },
                ThrowsMessage<Error>(HasSubstr("limit of 200 levels")));
  }
}

// Its text would have 2^40 lines.
TEST(Limits, ASharedComputationCountsWhereverItIsUsed) {
  EXPECT_THAT([] { Nested(InBothBranches, 40); },
              ThrowsMessage<Error>(HasSubstr("limit of 20000000 ops")));
}

// A scan becomes a loop with regions of its own. @main calls each function before the next does.
TEST(Limits, CountTheRegionsThatAnOpIsTranslatedTo) {
  const auto call = [](int callee) {
    return "func.call @f" + std::to_string(callee) + "(%x) : (!T) -> !T\n";
  };
  std::string text = "!T = tensor<i32>\nfunc.func @f0(%x: !T) -> !T { return %x : !T }\n";
  std::string calls;
  for (int i = 1; i <= kMostLevels; ++i) {
    text += "func.func @f" + std::to_string(i) + R"((%start: !T) -> !T {
      %row = stablehlo.constant dense<1> : tensor<2xi32>
      %all, %last = chlo.scan(%row) inits(%start) dimension=0 {
      ^bb0(%element: !T, %x: !T):
        %y = )" +
            call(i - 1) + R"(
        stablehlo.return %y, %y : !T, !T
      } : (tensor<2xi32>, !T) -> (tensor<2xi32>, !T)
      return %last : !T
    })";
    calls += "%r" + std::to_string(i) + " = " + call(i);
  }
  text += "func.func @main(%x: !T) -> !T {" + calls + "return %r200 : !T }";
  EXPECT_THAT([&] { Computation::Read(text); },
              ThrowsMessage<Error>(HasSubstr("limit of 200 levels")));
}

}  // namespace
}  // namespace tenon
