#include "core/kernel/ir/code.h"

#include <gtest/gtest.h>

#include "conform/direct/device.h"

namespace tenon::test {
namespace {

using enum ElementType;

// The first word of each instruction, without the constants and bindings.
std::string Outline(const std::function<void(Code&, Reg)>& emit) {
  Function function = MakeKernel(1, [&](Code& code) { emit(code, code.Binding(0)); });
  const std::string text = Print(function);
  std::string outline;
  for (size_t line = text.find('\n') + 1; line < text.size(); line = text.find('\n', line) + 1) {
    const size_t start = text.find_first_not_of(" %=0123456789", line);
    const std::string word = text.substr(start, text.find_first_of(" \n", start) - start);
    if (word != "constant" && word != "binding") outline += (outline.empty() ? "" : " ") + word;
  }
  return outline;
}

TEST(CodeTest, Prints) {
  Function function = MakeKernel(1, [](Code& code) {
    const Reg memory = code.Binding(0);
    const Reg begin = code.Int(-8);
    code.For(begin, code.Task(), 4, [&](Reg i) {
      code.Store(memory, i, code.Lanes(code.Load(kF32, memory, i, 4, 2), 1, 2) * 0.5);
    });
  });
  function.name = "halve";
  EXPECT_EQ(Print(function), R"(kernel halve
  %0 = binding 0
  %1 = constant -8 : i64
  %2 = task : i64
  %3 = constant 0.5 : 2xf32
  %4 = for %1, %2 step 4 : i64
    %5 = load %0, %4 stride 2 : 4xf32
    %6 = shuffle %5, %5 [1, 2] : 2xf32
    %7 = mul %6, %3 : 2xf32
    store %0, %4, %7 : 2xf32
  end
)");
}

TEST(CodeTest, FoldsOnlyExactIdentities) {
  Code code;
  const Reg i = code.Task();
  for (const Reg same :
       {i + 0, 1 * i, i / 1, i + 5 - 5, i & -1, Cast(i, kI64), Not(Not(i)),
        Select(Lt(code.Int(1), 2), i, i + 1), code.Lanes(code.Widen(i, 4), 2, 1)}) {
    EXPECT_EQ(same.id, i.id);
  }
  EXPECT_EQ(code.ConstantBits(i * 0), 0);
  EXPECT_EQ(code.ConstantBits(code.Int(-7, kI8) / 2), 0xfd);
  EXPECT_EQ(code.ConstantBits(code.Int(-8, kU8) >> 1), 0x7c);
  EXPECT_FALSE(code.ConstantBits(code.Int(1) / 0));
  const Reg x = Cast(i, kF32);
  EXPECT_NE((x + 0).id, x.id);
  EXPECT_FALSE(code.ConstantBits(x * 0));
  EXPECT_FALSE(code.ConstantBits(x - x));
}

TEST(CodeTest, HoistsSharesAndWorksOnScalars) {
  EXPECT_EQ(Outline([](Code& code, Reg memory) {
              code.For(code.Int(0), code.Int(64), 8, [&](Reg i) {
                code.Store(memory, i, code.Widen(code.Task(), 8) * 3);
                code.Store(memory, i + 64, 3 * code.Widen(code.Task(), 8));
              });
            }),
            "task mul splat for store add store end");
}

TEST(CodeTest, LeavesDivisionsThatMayTrapUnderTheirGuard) {
  EXPECT_EQ(Outline([](Code& code, Reg memory) {
              const Reg n = code.Task();
              code.If(Ne(n, 0), [&] { code.Store(memory, n / 3, 9 % n); });
            }),
            "task ne div if rem store end");
}

TEST(CodeTest, InlinesSingleTripsUnlessTheyBreak) {
  const auto outline = [](int64_t end, bool breaks) {
    return Outline([&](Code& code, Reg memory) {
      code.For(code.Int(2), code.Int(end), 4, [&](Reg i) {
        if (breaks) code.BreakIf(Eq(code.Task(), 1));
        code.Store(memory, i + 1, i);
      });
    });
  };
  EXPECT_EQ(outline(2, false), "");
  EXPECT_EQ(outline(6, false), "store");
  EXPECT_EQ(outline(6, true), "task eq for break store end");
}

TEST(CodeTest, MovesStableLoadsOutOfLoopsButNotIfsOrTheirScope) {
  EXPECT_EQ(Outline([](Code& code, Reg memory) {
              const Reg zero = code.Int(0);
              {
                const Code::StableLoads stable(code);
                code.For(zero, code.Int(9), 1, [&](Reg i) {
                  code.Store(memory, i, code.Load(kI64, memory, code.Int(9)));
                  code.If(Eq(i, 1), [&] {
                    code.Store(memory, i, code.Load(kI64, memory, code.Int(9)));
                    code.Store(memory, i, code.Load(kI64, memory, code.Int(10)));
                  });
                });
              }
              const Code::StableLoads stable(code);
              code.Store(memory, zero, code.Load(kI64, memory, code.Int(9)));
            }),
            "load for store eq if store load store end end load store");
}

TEST(CodeTest, DropsWhatNothingObserves) {
  EXPECT_EQ(Outline([](Code& code, Reg memory) {
              const Reg sum = code.Variable(code.Int(0));
              code.For(code.Int(0), code.Int(9), 1, [&](Reg i) {
                code.Set(sum, code.Get(sum) + code.Load(kI64, memory, i));
                code.Store(code.Scratch(8), code.Int(0), i);
              });
            }),
            "");
}

TEST(CodeTest, HandlesLongChains) {
  const Function function = MakeKernel(1, [](Code& code) {
    Reg value = code.Task();
    for (int i = 0; i < 300000; ++i) value = value * value;
    code.Store(code.Binding(0), value, value);
  });
  EXPECT_EQ(function.instructions.size(), 300003);
}

}  // namespace
}  // namespace tenon::test
