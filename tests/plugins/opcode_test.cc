// Every opcode, on each of the plugins that TESTED_PLUGINS lists.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tests/plugins/harness/device.h"

namespace tenon::test {
namespace {

using enum ElementType;
using Longs = std::vector<int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class OpcodeTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!device_.is_present()) GTEST_SKIP() << "no device";
  }

  // Arithmetic on numbers that every type involved holds exactly.
  std::vector<double> Apply(TenonOpcode opcode, ElementType from, ElementType to,
                            const std::vector<std::vector<double>>& operands) {
    std::vector<Column> inputs;
    for (const auto& operand : operands) {
      Column& column = inputs.emplace_back(Column{from});
      for (const double x : operand) {
        column.bits.push_back(IsFloat(from) ? EncodeFloat(from, x) : static_cast<int64_t>(x));
      }
    }
    const auto emit = [&](const Regs& r) {
      if (r.size() == 1) return r[0].code->Apply(opcode, to, {r[0]});
      return r.size() == 2 ? r[0].code->Apply(opcode, to, {r[0], r[1]}) : Fma(r[0], r[1], r[2]);
    };
    std::vector<double> results;
    for (const uint64_t bits : device_.Map(inputs, to, emit, /*lanes=*/5)) {
      const int unused = IsSigned(to) ? 64 - BitWidth(to) : 0;
      results.push_back(IsFloat(to) ? DecodeFloat(to, bits)
                                    : static_cast<int64_t>(bits << unused) >> unused);
    }
    return results;
  }

  Longs Run(Longs data, const std::function<void(Code&, Reg)>& emit, int64_t tasks = 1) {
    device_.Run({MakeKernel(1, [&](Code& code) { emit(code, code.Binding(0)); })}, {BytesOf(data)},
                tasks);
    return data;
  }

  Device device_{GetParam()};
};

struct Case {
  TenonOpcode opcode;
  std::vector<std::vector<double>> operands;
  std::vector<double> expected;
};

ElementType ResultType(TenonOpcode opcode, ElementType type) {
  return opcode >= TENON_OP_EQ && opcode <= TENON_OP_LE ? kBool : type;
}

TEST_P(OpcodeTest, SignedIntegers) {
  const std::vector<double> a = {7, -7, 3, 0, -1};
  const std::vector<double> b = {2, 2, 3, 5, 4};
  const Case cases[] = {
      {TENON_OP_ADD, {a, b}, {9, -5, 6, 5, 3}},      {TENON_OP_SUB, {a, b}, {5, -9, 0, -5, -5}},
      {TENON_OP_MUL, {a, b}, {14, -14, 9, 0, -4}},   {TENON_OP_DIV, {a, b}, {3, -3, 1, 0, 0}},
      {TENON_OP_REM, {a, b}, {1, -1, 0, 0, -1}},     {TENON_OP_MIN, {a, b}, {2, -7, 3, 0, -1}},
      {TENON_OP_MAX, {a, b}, {7, 2, 3, 5, 4}},       {TENON_OP_AND, {a, b}, {2, 0, 3, 0, 4}},
      {TENON_OP_OR, {a, b}, {7, -5, 3, 5, -1}},      {TENON_OP_XOR, {a, b}, {5, -5, 0, 5, -5}},
      {TENON_OP_SHL, {a, b}, {28, -28, 24, 0, -16}}, {TENON_OP_SHR, {a, b}, {1, -2, 0, 0, -1}},
      {TENON_OP_EQ, {a, b}, {0, 0, 1, 0, 0}},        {TENON_OP_NE, {a, b}, {1, 1, 0, 1, 1}},
      {TENON_OP_LT, {a, b}, {0, 1, 0, 1, 1}},        {TENON_OP_LE, {a, b}, {0, 1, 1, 1, 1}}};
  for (const ElementType type : {kI8, kI16, kI32, kI64}) {
    for (const Case& c : cases) {
      EXPECT_EQ(Apply(c.opcode, type, ResultType(c.opcode, type), c.operands), c.expected)
          << "opcode " << c.opcode << " on " << TypeName(type);
    }
  }
}

TEST_P(OpcodeTest, UnsignedIntegers) {
  const std::vector<double> a = {250, 0, 1};
  const std::vector<double> b = {7, 1, 1};
  const Case cases[] = {{TENON_OP_ADD, {a, b}, {1, 1, 2}},   {TENON_OP_DIV, {a, b}, {35, 0, 1}},
                        {TENON_OP_REM, {a, b}, {5, 0, 0}},   {TENON_OP_MIN, {a, b}, {7, 0, 1}},
                        {TENON_OP_MAX, {a, b}, {250, 1, 1}}, {TENON_OP_SHR, {a, b}, {1, 0, 0}},
                        {TENON_OP_LT, {a, b}, {0, 1, 0}},    {TENON_OP_LE, {a, b}, {0, 1, 1}},
                        {TENON_OP_CLZ, {a}, {0, 8, 7}},      {TENON_OP_POPCOUNT, {a}, {6, 0, 1}}};
  for (const Case& c : cases) {
    EXPECT_EQ(Apply(c.opcode, kU8, ResultType(c.opcode, kU8), c.operands), c.expected) << c.opcode;
  }
}

TEST_P(OpcodeTest, Floats) {
  const std::vector<double> a = {2.5, -7.5, 4};
  const std::vector<double> b = {0.5, 2, 4};
  const std::vector<double> nan = {NAN, NAN, NAN};
  const Case cases[] = {{TENON_OP_ADD, {a, b}, {3, -5.5, 8}},
                        {TENON_OP_SUB, {a, b}, {2, -9.5, 0}},
                        {TENON_OP_MUL, {a, b}, {1.25, -15, 16}},
                        {TENON_OP_DIV, {a, {0.5, 2, 0}}, {5, -3.75, kInfinity}},
                        {TENON_OP_REM, {a, b}, {0, -1.5, 0}},
                        {TENON_OP_MIN, {a, b}, {0.5, -7.5, 4}},
                        {TENON_OP_MAX, {a, b}, {2.5, 2, 4}},
                        {TENON_OP_MIN, {nan, b}, b},
                        {TENON_OP_MAX, {nan, b}, b},
                        {TENON_OP_FMA, {{1 + 0x1p-20}, {1 - 0x1p-20}, {-1}}, {-0x1p-40}},
                        {TENON_OP_SQRT, {{6.25}}, {2.5}},
                        {TENON_OP_FLOOR, {a}, {2, -8, 4}},
                        {TENON_OP_ROUND, {a}, {2, -8, 4}},
                        {TENON_OP_EQ, {{1, NAN}, {1, NAN}}, {1, 0}},
                        {TENON_OP_NE, {{1, NAN}, {1, NAN}}, {0, 1}},
                        {TENON_OP_LT, {{0, 1, NAN}, {1, 1, 1}}, {1, 0, 0}},
                        {TENON_OP_LE, {{0, 1, NAN}, {1, 1, 1}}, {1, 1, 0}}};
  for (const ElementType type : {kF32, kF64}) {
    for (const Case& c : cases) {
      EXPECT_EQ(Apply(c.opcode, type, ResultType(c.opcode, type), c.operands), c.expected)
          << "opcode " << c.opcode << " on " << TypeName(type);
    }
  }
}

TEST_P(OpcodeTest, FloatRemaindersAreExact) {
  for (const ElementType type : {kF32, kF64}) {
    const bool is_single = type == kF32;
    const double least = is_single ? 0x1p-149 : 0x1p-1074;
    const double most = is_single ? 0x1.fffffep127 : std::numeric_limits<double>::max();
    const double values[] = {0,         -0.0, least, -7 * least, 0x1.8p23 * least, 0x1.4p52 * least,
                             0.1F,      1,    -3,    1e10F,      -1e30F,           most,
                             kInfinity, NAN};
    std::vector<double> a;
    std::vector<double> b;
    for (const double x : values) {
      a.insert(a.end(), std::size(values), x);
      b.insert(b.end(), std::begin(values), std::end(values));
    }
    const std::vector<double> results = Apply(TENON_OP_REM, type, type, {a, b});
    for (size_t i = 0; i < a.size(); ++i) {
      const double expected = std::fmod(a[i], b[i]);
      EXPECT_TRUE(std::isnan(expected)
                      ? std::isnan(results[i])
                      : EncodeFloat(type, results[i]) == EncodeFloat(type, expected))
          << a[i] << " % " << b[i] << " gave " << results[i];
    }
  }
}

TEST_P(OpcodeTest, Casts) {
  const auto convert = [&](double x, ElementType from, ElementType to) {
    return Apply(TENON_OP_CONVERT, from, to, {{x}})[0];
  };
  EXPECT_EQ(convert(-1, kI8, kU16), 65535);
  EXPECT_EQ(convert(255, kU8, kI32), 255);
  EXPECT_EQ(convert(257, kI64, kU8), 1);
  EXPECT_EQ(convert(1, kBool, kI32), 1);
  EXPECT_EQ(convert(1, kBool, kF32), 1);
  EXPECT_EQ(convert(-2.75, kF32, kI16), -2);
  EXPECT_EQ(convert(4e9, kF64, kU32), 4e9);
  EXPECT_EQ(convert(4e9, kU32, kF32), 4e9);
  EXPECT_EQ(convert(-1, kU64, kF64), 0x1p64);
  EXPECT_EQ(convert(0.1, kF64, kF32), 0.1F);
  EXPECT_EQ(Apply(TENON_OP_BITCAST, kF32, kI32, {{1}})[0], 0x3f800000);
}

TEST_P(OpcodeTest, SelectsOnCombinedConditions) {
  const Words result = device_.Map({{kI32, {0, 1, 2, 3}}}, kI32, [](const Regs& r) {
    return Select((Eq(r[0], 0) | Gt(r[0], 1)) & Not(Eq(r[0], 3)), r[0] + 10, r[0]);
  });
  EXPECT_EQ(result, (Words{10, 1, 12, 3}));
}

TEST_P(OpcodeTest, TasksRunLoopsOfAnyLength) {
  const auto sum_even_numbers_below_task = [&](Code& code, Reg memory) {
    const Reg sum = code.Variable(code.Int(0));
    code.For(code.Int(0), code.Task(), 2, [&](Reg i) {
      if (!device_.is_gpu()) code.Prefetch(kI64, memory, i + 1e9);
      code.Set(sum, code.Get(sum) + i);
    });
    code.Store(memory, code.Task(), code.Get(sum));
  };
  EXPECT_EQ(Run(Longs(6, -1), sum_even_numbers_below_task, 6), (Longs{0, 0, 0, 2, 2, 6}));
}

TEST_P(OpcodeTest, BreaksOutOfTheInnermostLoopFromAnIf) {
  const auto count_collatz_steps = [](Code& code, Reg memory) {
    code.For(code.Int(0), code.Int(3), 1, [&](Reg i) {
      const Reg n = code.Variable(code.Load(kI64, memory, i));
      const Reg steps = code.Variable(code.Int(0));
      code.Loop([&] {
        const Reg old = code.Get(n);
        code.Set(n, old / 2);
        code.If(Eq(old & 1, 1), [&] {
          code.BreakIf(Eq(old, 1));
          code.Set(n, old * 3 + 1);
        });
        code.Set(steps, code.Get(steps) + 1);
      });
      code.Store(memory, i, code.Get(steps));
    });
  };
  EXPECT_EQ(Run({1, 6, 27}, count_collatz_steps), (Longs{0, 8, 111}));
}

TEST_P(OpcodeTest, ScratchIsPrivateToItsTask) {
  if (device_.is_gpu()) GTEST_SKIP() << "GPUs have no scratch";
  for (const int64_t count : {4, 1000, 400000}) {
    const auto fill_and_sum = [&](Code& code, Reg memory) {
      const Reg first = code.Scratch(count * 8);
      const Reg second = code.Scratch(count * 8);
      code.For(code.Int(0), code.Int(count), 1, [&](Reg i) {
        code.Store(first, i, code.Task());
        code.Store(second, i, i);
      });
      const Reg last = code.Int(count - 1);
      code.Store(memory, code.Task(), code.Load(kI64, first, last) + code.Load(kI64, second, last));
    };
    EXPECT_EQ(Run(Longs(3), fill_and_sum, 3), (Longs{count - 1, count, count + 1}));
  }
}

TEST_P(OpcodeTest, SubroutineMemoriesMayOverlap) {
  if (device_.is_gpu()) GTEST_SKIP() << "GPUs have no subroutines";
  std::vector<Function> functions = {MakeSubroutine(2, 2, [](Code& code) {
    code.Store(code.Binding(0), code.Argument(0), code.Argument(1));
    code.Store(code.Binding(1), code.Argument(0), code.Argument(1) + 1);
    code.Store(code.Binding(0), code.Int(0), code.Load(kI64, code.Binding(0), code.Argument(0)));
  })};
  // So many callers that the CPU plugin compiles them in several pieces.
  functions.insert(functions.end(), 21, MakeKernel(1, [](Code& code) {
                     code.Call(0, {code.Binding(0), code.Binding(0)}, {code.Int(1), code.Int(7)});
                   }));
  Longs data(2);
  device_.Run(functions, {BytesOf(data)});
  EXPECT_EQ(data, (Longs{8, 8}));
}

TEST_P(OpcodeTest, CopiesBetweenRangesOfMemory) {
  constexpr uint64_t kCount = 300001;
  Longs data(kCount);
  for (uint64_t i = 0; i < kCount; ++i) data[i] = i;
  const TenonPlugin& plugin = device_.plugin();
  TenonMemory* memory = nullptr;
  ASSERT_EQ(MessageOf(plugin.allocate(device_.backend(), 0, 16 * kCount, &memory)), "");
  const TenonBinding from = {memory, 8 * kCount, 8 * kCount};
  const TenonBinding to = {memory, 0, 8 * kCount};
  TenonFence* done = nullptr;
  EXPECT_EQ(MessageOf(plugin.write(device_.backend(), 0, data.data(), &from, &done)), "");
  device_.Execute(device_.Compile({}).code, {TENON_COMMAND_COPY}, {from, to});
  Longs copy(kCount);
  EXPECT_EQ(MessageOf(plugin.read(device_.backend(), 0, &to, copy.data(), &done)), "");
  EXPECT_EQ(copy, data);
  plugin.free(device_.backend(), memory);
}

INSTANTIATE_TEST_SUITE_P(Plugins, OpcodeTest, testing::Values(TESTED_PLUGINS),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tenon::test
