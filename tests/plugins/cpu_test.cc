// Vectors, targets and errors of the CPU plugin.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "conform/direct/device.h"

namespace tenon::test {
namespace {

using enum ElementType;
using Ints = std::vector<int32_t>;

std::string ErrorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

bool Mentions(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

// Runs kernels on an input of 1, 2, 3... that lies between two pages that fault.
class FencedInputTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(mprotect(input_, page_, PROT_READ | PROT_WRITE), 0);
    std::iota(input_, input_ + count_, 1);
  }
  ~FencedInputTest() override { munmap(input_ - count_, 3 * page_); }

  Ints Run(int lanes, const std::function<Reg(Code&, Reg)>& read) {
    const Function kernel = MakeKernel(2, [&](Code& code) {
      code.Store(code.Binding(1), code.Int(0), read(code, code.Binding(0)));
    });
    Ints output(lanes);
    const std::vector<TenonBinding> slots = {Wrap(input_, page_), Wrap(output.data(), 4 * lanes)};
    device_.Execute(device_.Compile({kernel}).code, {TENON_COMMAND_DISPATCH, 0, 1}, slots);
    for (const TenonBinding& slot : slots) device_.plugin().free(device_.backend(), slot.memory);
    return output;
  }

  TenonBinding Wrap(void* address, uint64_t size) {
    const auto* extension = static_cast<const TenonHostMemoryExtension*>(
        device_.plugin().extension(device_.backend(), TENON_EXTENSION_HOST_MEMORY));
    TenonMemory* memory = nullptr;
    EXPECT_EQ(MessageOf(extension->wrap(device_.backend(), 0, address, size, &memory)), "");
    EXPECT_EQ(extension->address(device_.backend(), memory), address);
    return {memory, 0, size};
  }

  Device device_{"cpu"};
  int page_ = getpagesize();
  int count_ = page_ / 4;
  int32_t* input_ = static_cast<int32_t*>(
                        mmap(nullptr, 3 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
                    count_;
};

TEST_F(FencedInputTest, LoadsTouchNothingPastTheirLastLiveLane) {
  for (const int lanes : {2, 3, 8, 13, 32}) {
    for (const int stride : {-3, -1, 0, 1, 2, 3, 4, 7}) {
      for (const int live : {lanes, lanes / 2}) {
        const int first = (stride < 0 ? 0 : count_ - 1) - (live - 1) * stride;
        Ints expected(lanes);
        for (int lane = 0; lane < live; ++lane) expected[lane] = first + lane * stride + 1;
        const auto load = [&](Code& code, Reg input) {
          const Reg limit = Cast(code.Task(), kI32) + live;  // Unknown to the compiler.
          const Reg mask = live < lanes ? Lt(code.Ramp(kI32, lanes), limit) : Reg{};
          return code.Load(kI32, input, code.Int(first), lanes, stride, mask);
        };
        EXPECT_EQ(Run(lanes, load), expected) << "stride " << stride;
      }
    }
  }
}

TEST_F(FencedInputTest, GathersSkipMaskedLanes) {
  for (const ElementType type : {kI32, kI64}) {
    const auto gather = [&](Code& code, Reg input) {
      const Reg offsets = 2 - Cast(code.Load(kI32, input, code.Int(0), 5), type) * 2;
      return code.Gather(kI32, input, code.Int(4), offsets, Ge(offsets, -4));
    };
    EXPECT_EQ(Run(5, gather), (Ints{5, 3, 1, 0, 0}));
  }
}

TEST_F(FencedInputTest, ScalarMasksKeepLoadsInBounds) {
  for (const int stride : {0, 1}) {
    const auto load = [&](Code& code, Reg input) {
      return code.Load(kI32, input, code.Int(-9), 3, stride, Ne(code.Task(), 0));
    };
    EXPECT_EQ(Run(3, load), (Ints{0, 0, 0}));
  }
}

TEST_F(FencedInputTest, ShufflesVectorsAndScalars) {
  const auto shuffle = [](Code& code, Reg input) {
    const Reg vector = code.Load(kI32, input, code.Int(0), 4);
    const Reg ends = code.Shuffle(code.Lanes(vector, 0, 1), code.Lanes(vector, 3, 1), Ints{1, 0});
    return code.Shuffle(ends, code.Ramp(kI32, 2) + 10, Ints{3, 0, 1, 2, 0});
  };
  EXPECT_EQ(Run(5, shuffle), (Ints{11, 4, 1, 10, 4}));
}

TEST(CpuTest, CountsDevicesByOption) {
  const Device device("cpu", {{"cpu_devices", "3"}});
  EXPECT_EQ(device.plugin().device_count(device.backend()), 3);
  for (const char* bad : {"0", "-1", "two", "2x", "99999999999"}) {
    EXPECT_PRED2(Mentions, ErrorOf([&] { Device("cpu", {{"cpu_devices", bad}}); }),
                 "cpu_devices must be");
  }
}

TEST(CpuTest, ReportsBadRequests) {
  Device device("cpu");
  TenonMemory* memory = nullptr;
  EXPECT_PRED2(Mentions, MessageOf(device.plugin().allocate(device.backend(), 0, ~0ULL, &memory)),
               "cannot allocate");
  EXPECT_PRED2(Mentions, ErrorOf([&] { device.Compile({}, "z80"); }), "no CPU named 'z80'");

  Function kernel =
      MakeKernel(1, [](Code& code) { code.Store(code.Binding(0), code.Int(0), code.Task() + 1); });
  const std::string code = device.Compile({kernel}).code;
  EXPECT_PRED2(Mentions, ErrorOf([&] { device.Execute("junk", {}, {}); }), "not compiled by");
  EXPECT_PRED2(Mentions, ErrorOf([&] { device.Execute(code.substr(0, 99), {}, {}); }), "cut short");
  EXPECT_PRED2(Mentions, ErrorOf([&] { device.Execute(code, {TENON_COMMAND_DISPATCH, 1, 1}, {}); }),
               "not a kernel");
  kernel.operands[0] = 1000;
  EXPECT_PRED2(Mentions, ErrorOf([&] { device.Compile({kernel}); }), "not an earlier value");
}

TEST(CpuTest, TasksGetLargeScratchFromAHostThatLendsNone) {
  constexpr int kTasks = 7, kLastWord = (1 << 20) - 1;
  Device device("cpu");
  const Function kernel = MakeKernel(0, [](Code& code) {
    const Reg scratch = code.Scratch(4 * (kLastWord + 1));
    code.Store(scratch, code.Int(kLastWord), Cast(code.Task(), kI32));
    code.Call(0, {scratch}, {});
  });
  const std::string code = device.Compile({MakeSubroutine(1, 0, [](Code&) {}), kernel}).code;
  EXPECT_EQ(ErrorOf([&] { device.Execute(code, {TENON_COMMAND_DISPATCH, 1, kTasks}, {}); }), "");
}

#if defined(__x86_64__)

// Multiplies 6 rows of A by a packed panel of B that is 16 wide.
Function Microkernel() {
  return MakeSubroutine(3, 4, [](Code& code) {
    Regs sums;
    for (int i = 0; i < 12; ++i) sums.push_back(code.Variable(code.Widen(code.Number(kF32, 0), 8)));
    code.For(code.Int(0), code.Argument(0), 1, [&](Reg k) {
      const Reg column = code.Argument(3) + k * 16;
      const Regs b = {code.Load(kF32, code.Binding(1), column, 8),
                      code.Load(kF32, code.Binding(1), column + 8, 8)};
      for (int row = 0; row < 6; ++row) {
        const Reg a =
            code.Load(kF32, code.Binding(0), code.Argument(1) + code.Argument(2) * row + k);
        for (int half = 0; half < 2; ++half) {
          const Reg sum = sums[2 * row + half];
          code.Set(sum, Fma(a, b[half], code.Get(sum)));
        }
      }
    });
    for (int i = 0; i < 12; ++i) code.Store(code.Binding(2), code.Int(8 * i), code.Get(sums[i]));
  });
}

TEST(CpuTest, KeepsAMicrokernelInRegisters) {
  for (const char* is_direct : {"0", "1"}) {
    const auto listings =
        Device("cpu", {{"direct_code", is_direct}}).Compile({Microkernel()}, "x86-64-v3").listings;
    EXPECT_EQ(listings.contains("ll"), is_direct[0] == '0');
    EXPECT_PRED2(Mentions, listings.at("s"), "vfmadd231ps");
    EXPECT_FALSE(Mentions(listings.at("s"), "(%rsp), %ymm")) << listings.at("s");
  }
}

TEST(CpuTest, DescribesAndCompilesForOtherCpus) {
  Device device("cpu");
  const Function kernel = MakeKernel(1, [](Code& code) {
    code.Store(code.Binding(0), code.Int(0),
               Sqrt(code.Load(kF32, code.Binding(0), code.Int(0), 16)));
  });
  const std::tuple<const char*, int, const char*> targets[] = {
      {"x86-64", 16, "%xmm"}, {"x86-64-v3", 32, "%ymm"}, {"x86-64-v4", 64, "%zmm"}};
  for (const auto& [target, vector_bytes, registers] : targets) {
    TenonDeviceDescription description = {sizeof description};
    ASSERT_EQ(MessageOf(device.plugin().describe_target(device.backend(), target, &description)),
              "");
    EXPECT_EQ(description.vector_bytes, vector_bytes);
    EXPECT_PRED2(Mentions, device.Compile({kernel}, target).listings["s"], registers);
  }
}

TEST(CpuTest, CallsTheCLibraryWhereInstructionsAreMissing) {
  Device device("cpu");
  const Function kernel = MakeKernel(0, [](Code& code) {
    const Reg scratch = code.Scratch(4096);
    for (const ElementType type : {kF32, kF64}) {
      const Reg x = Cast(code.Task(), type) + 0.5;
      code.Store(scratch, code.Int(BitWidth(type)), Fma(Floor(x), RoundEven(x), x) % x);
    }
    code.Call(0, {scratch}, {});
  });
  const std::string code =
      device.Compile({MakeSubroutine(1, 0, [](Code&) {}), kernel}, "x86-64").code;
  EXPECT_EQ(ErrorOf([&] { device.Execute(code, {TENON_COMMAND_DISPATCH, 1, 1}, {}); }), "");
}

TEST(CpuTest, RefusesCodeForInstructionsThatItLacks) {
  Device device("cpu");
  // No CPU has the extensions of both.
  const auto load = [&](const char* target) {
    return ErrorOf(
        [&] { device.Execute(device.Compile({}, target).code, {TENON_COMMAND_COPY}, {{}, {}}); });
  };
  EXPECT_PRED2(Mentions, load("bdver2") + load("x86-64-v4"), "which this one lacks");
}

#endif

}  // namespace
}  // namespace tenon::test
