// The CPU plugin's own code generator must give the same bits as LLVM.
#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <random>

#include "conform/direct/device.h"
#include "tests/plugins/random_kernel.h"

namespace tenon::test {
namespace {

#if defined(__x86_64__)

using Buffer = std::vector<uint8_t>;

// Small numbers are common, so that comparisons go both ways.
Buffer RandomInput(uint64_t seed) {
  std::mt19937_64 random(seed);
  Buffer input(kBytesOfRandomInput);
  for (uint8_t& byte : input) byte = seed % 3 == 0 ? random() % 8 / 7 : random();
  return input;
}

Buffer OutputOf(Device& device, const std::string& code, uint64_t seed) {
  const std::vector slots = {device.Upload(RandomInput(seed)),
                             device.Upload(Buffer(kBytesOfRandomOutput))};
  device.Execute(code, {TENON_COMMAND_DISPATCH, 1, 1}, slots);
  auto output = device.Download<Buffer>(slots[1]);
  for (const TenonBinding& slot : slots) device.Free(slot.memory);
  return output;
}

// TENON_TEST_KERNEL_SEEDS asks for more of them.
void ExpectAgreementOn(const char* target) {
  const char* asked = std::getenv("TENON_TEST_KERNEL_SEEDS");
  const int seeds = asked != nullptr ? std::stoi(asked) : 60;
  Device direct("cpu");
  Device llvm("cpu", {{"direct_code", "0"}});
  int generated = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    std::vector<Function> functions = RandomKernel(seed);
    const Buffer want = OutputOf(llvm, llvm.Compile(functions).code, seed);
    // With full effort, it would decline what LLVM does better.
    for (Function& function : functions) function.effort = TENON_EFFORT_LOW;
    const Device::Compiled compiled = direct.Compile(functions, target);
    if (compiled.listings.contains("ll")) continue;
    ++generated;
    const Buffer got = OutputOf(direct, compiled.code, seed);
    EXPECT_TRUE(got == want) << "seed " << seed << ", from byte "
                             << std::ranges::mismatch(got, want).in1 - got.begin();
  }
  EXPECT_GT(generated, seeds / 3);
}

TEST(DirectCode, AgreesWithLlvmWithAvx2) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "This CPU lacks AVX2";
  ExpectAgreementOn("x86-64-v3");
}

TEST(DirectCode, AgreesWithLlvmWithAvx512) {
  if (!__builtin_cpu_supports("avx512bw")) GTEST_SKIP() << "This CPU lacks AVX-512";
  ExpectAgreementOn("x86-64-v4");
}

TEST(DirectCode, NeverRunsOutOfRegisters) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "This CPU lacks AVX2";
  Device direct("cpu");
  Device llvm("cpu", {{"direct_code", "0"}});
  for (int seed = 0; seed < 600; ++seed) {
    const std::vector functions = {CrowdedKernel(seed), CrowdedKernel(~seed)};
    const Device::Compiled compiled = direct.Compile(functions, "x86-64-v3");
    ASSERT_FALSE(compiled.listings.contains("ll")) << "seed " << seed;
    if (seed % 50 != 0) continue;
    EXPECT_TRUE(OutputOf(direct, compiled.code, seed) ==
                OutputOf(llvm, llvm.Compile(functions).code, seed))
        << "seed " << seed;
  }
}

TEST(DirectCode, LeavesLlvmAKernelThatItDeclinesAndThatKernelsSubroutine) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "This CPU lacks AVX2";
  const auto change = [](Code& code, const std::function<Reg(Reg)>& apply) {
    code.Store(code.Binding(0), code.Int(0),
               apply(code.Load(ElementType::kF32, code.Binding(0), code.Int(0))));
  };
  const std::vector functions = {
      MakeSubroutine(1, 0, [&](Code& code) { change(code, [](Reg x) { return x + 10; }); }),
      MakeKernel(1, [&](Code& code) {
        code.Call(0, {code.Binding(0)}, {});
        change(code, [](Reg x) { return x % 7; });
      })};
  Device device("cpu");
  EXPECT_NE(device.Compile(functions, "host").listings["s"].find("for a remainder of floats"),
            std::string::npos);
  std::vector<float> value = {2.5};
  device.Run(functions, {BytesOf(value)});
  EXPECT_EQ(value[0], 5.5);
}

TEST(DirectCode, ComputesBeforeALoopOnlyWhatItCannotChangeAndCannotTrap) {
  constexpr ElementType kI64 = ElementType::kI64;
  const std::vector functions = {MakeKernel(1, [&](Code& code) {
    const Reg data = code.Binding(0);
    const Reg scratch = code.Scratch(24);
    const auto piece = [&](int i) { return code.LoadInOrder(kI64, scratch, code.Int(i)); };
    for (int i = 0; i < 3; ++i)
      code.Store(scratch, code.Int(i), code.LoadInOrder(kI64, data, code.Int(i)));
    code.For(code.Int(0), code.Int(2), 1, [&](Reg outer) {
      code.For(code.Int(0), code.Int(3), 1, [&](Reg inner) {
        code.Store(data, piece(0) * 3 + inner, piece(1) * 10 + outer);
        code.If(Ne(piece(2), 0), [&] { code.Store(data, code.Int(0), piece(0) / piece(2)); });
        code.Store(scratch, code.Int(1), piece(1) + 1);
      });
      code.Store(scratch, code.Int(0), piece(0) + 1);
    });
  })};
  std::vector<int64_t> values = {1, 5, 0, 0, 0, 0, 0, 0, 0};
  Device("cpu").Run(functions, {BytesOf(values)});
  EXPECT_EQ(values, (std::vector<int64_t>{1, 5, 0, 50, 60, 70, 81, 91, 101}));
}

TEST(DirectCode, IsTheSameWhateverWasCompiledBefore) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "This CPU lacks AVX2";
  Device device("cpu");
  const auto code_for = [&](int seed, const char* target) {
    return device.Compile({CrowdedKernel(seed)}, target).code;
  };
  const std::string first = code_for(1000, "x86-64-v3");
  EXPECT_NE(code_for(1000, "x86-64-v4"), first);
  for (int seed = 1001; seed < 1600; ++seed) {
    code_for(seed, "x86-64-v3");
    // The gaps double, until the cache has dropped it in between.
    if (std::has_single_bit(static_cast<unsigned>(seed - 1000))) {
      EXPECT_EQ(code_for(1000, "x86-64-v3"), first) << "after seed " << seed;
    }
  }
}

TEST(DirectCode, TellsApartKernelsThatDifferOnlyInTheLanesThatTheyPick) {
  Device device("cpu");
  for (const std::vector<int32_t>& picks : {std::vector{1, 0, 3, 2}, std::vector{1, 0, 2, 3}}) {
    const std::vector functions = {MakeKernel(1, [&](Code& code) {
      const Reg lanes = code.Load(ElementType::kI32, code.Binding(0), code.Int(0), 4);
      code.Store(code.Binding(0), code.Int(0), code.Shuffle(lanes, lanes, picks));
    })};
    std::vector<int32_t> values = {0, 1, 2, 3};
    device.Run(functions, {BytesOf(values)});
    EXPECT_EQ(values, picks);
  }
}

#endif

}  // namespace
}  // namespace tenon::test
