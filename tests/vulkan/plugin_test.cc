// The Vulkan plugin through its ABI, and the programs that meet a driver's limits.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <random>

#include "conform/direct/device.h"
#include "conform/programs/client.h"
#include "tests/plugins/gpu_helpers.h"

#define REQUIRE_DEVICE(device) \
  if (!(device).is_present()) GTEST_SKIP() << (device).plugin().why_no_devices((device).backend())

namespace tenon::test {
namespace {

using enum ElementType;
using testing::HasSubstr;

Function GpuKernel(int binding_count, int threads, const ThreadBody& emit) {
  return GroupKernel(/*subgroup_size=*/8, binding_count, threads, emit);
}

Device Open(const Device::Options& options = {}) { return Device("vulkan", options); }

Function Increment() {
  return GpuKernel(1, 128, [](Code& code, Reg thread) {
    code.Store(code.Binding(0), thread, code.Load(kI32, code.Binding(0), thread) + 1);
  });
}

TEST(WithoutLoader, ThePluginSaysWhyAndStillCompiles) {
  Device device = Open({{"vulkan_loader", "/nonexistent/libvulkan.so.1"}});
  EXPECT_FALSE(device.is_present());
  EXPECT_THAT(device.plugin().why_no_devices(device.backend()),
              HasSubstr("/nonexistent/libvulkan"));
  EXPECT_THAT(device.Compile({Increment()}, "subgroup64+fma").listings.at("f0.spv"),
              testing::StartsWith("\x03\x02\x23\x07"));
  EXPECT_THAT([&] { device.Compile({}, "subgroup3"); }, Throws("subgroup4"));
  EXPECT_THAT([&] { device.Compile({}, "subgroup8+f65"); }, Throws("'f65'"));
}

class Vulkan : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_DEVICE(device_); }

  TenonBinding Allocate(uint64_t size) {
    TenonBinding binding = {.size = size};
    ThrowIf(device_.plugin().allocate(device_.backend(), 0, size, &binding.memory));
    return binding;
  }
  void Free(const TenonBinding& binding) {
    device_.plugin().free(device_.backend(), binding.memory);
  }

  Device device_ = Open({{"vulkan_staging", "1"}});
};

TEST_F(Vulkan, ADeviceIsChosenByName) {
  const Device none = Open({{"vulkan_device", "No such GPU"}});
  ASSERT_FALSE(none.is_present());
  EXPECT_THAT(none.plugin().why_no_devices(none.backend()), HasSubstr(device_.description().name));
  EXPECT_TRUE(Open({{"vulkan_device", device_.description().name}}).is_present());
}

TEST_F(Vulkan, CodeForAnotherDeviceDoesNotLoad) {
  const std::string code = device_.Compile({Increment()}, "subgroup128").code;
  EXPECT_THAT([&] { device_.Execute(code, {}, {}); }, Throws("compiled for subgroup128"));
}

TEST_F(Vulkan, StagedTransfersSpanSeveralChunks) {
  Ints values = Iota(3'300'001);
  Ints expected = values;
  for (int i = 0; i < 128; ++i) ++expected[i];
  device_.Run({Increment()}, {BytesOf(values)});
  EXPECT_TRUE(values == expected);
}

TEST_F(Vulkan, LiveAllocationsNeverOverlap) {
  const TenonPlugin& plugin = device_.plugin();
  TenonFence* done = nullptr;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  std::vector<std::pair<TenonBinding, int32_t>> live(40);
  for (int32_t mark = 0; mark < 440; ++mark) {
    auto& [binding, held] = live[mark < 400 ? random() % live.size() : mark - 400];
    if (binding.memory) {
      Ints values(binding.size / 4);
      ThrowIf(plugin.read(device_.backend(), 0, &binding, values.data(), &done));
      EXPECT_EQ(std::ranges::count(values, held), std::ssize(values));
      Free(binding);
    }
    if (mark >= 400) continue;
    const Ints values(1 + random() % (2 << random() % 19), mark);
    binding = Allocate(4 * values.size());
    held = mark;
    ThrowIf(plugin.write(device_.backend(), 0, values.data(), &binding, &done));
  }
}

TEST_F(Vulkan, TooLargeAnAllocationLeavesTheDeviceUsable) {
  EXPECT_THAT([&] { Allocate(UINT64_MAX - 1); }, Throws("the device allows"));
  Free(Allocate(1));
}

TEST_F(Vulkan, AKernelMayHaveMoreBindingsThanPushConstantsHold) {
  for (const int count : {13, 14, 200}) {
    std::vector<Ints> arrays(count, Ints(1));
    std::vector<Bytes> buffers;
    for (Ints& array : arrays) buffers.push_back(BytesOf(array));
    device_.Run({MakeKernel(count,
                            [&](Code& code) {
                              for (int i = 0; i < count; ++i)
                                code.Store(code.Binding(i), code.Int(0), code.Int(i + 1, kI32));
                            })},
                buffers);
    for (int i = 0; i < count; ++i) EXPECT_EQ(arrays[i][0], i + 1);
  }
}

TEST_F(Vulkan, ADispatchMayHaveMoreTasksThanTheDeviceTakesAtOnce) {
  Ints values(140'000, -1);
  device_.Run({MakeKernel(1,
                          [](Code& code) {
                            code.Store(code.Binding(0), code.Task(), Cast(code.Task(), kI32));
                          })},
              {BytesOf(values)}, std::ssize(values));
  EXPECT_TRUE(values == Iota(values.size()));
}

TEST_F(Vulkan, SharedMemoryIsUntypedAndExchangesFollowThreadNumbers) {
  const Function kernel = GpuKernel(1, 128, [](Code& code, Reg thread) {
    const Reg shared = code.Shared(16, 128);
    const Reg number = Cast(thread, kU32);
    code.Store(shared, thread, Cast(code.Exchange(number, code.Int(1, kU32)), kU8));
    code.Barrier();
    code.If(Lt(thread, 16),
            [&] { code.Store(code.Binding(0), thread, code.LoadInOrder(kU64, shared, thread)); });
  });
  std::vector<uint8_t> bytes(128);
  device_.Run({kernel}, {BytesOf(bytes)});
  const int subgroup = device_.description().subgroup_size;
  for (int i = 0; i < 128; ++i) EXPECT_EQ(bytes[i], i / subgroup * subgroup + 1) << i;
}

TEST_F(Vulkan, AWidenedIntegerKeepsItsSignBesideAConstant) {
  const Words result = device_.Map({{kI32, {0xffffffff, 3, 50}}}, kI64, [](const Regs& r) {
    const Reg wide = Cast(r[0], kI64);
    return Min(Max(wide, 0), 9) + Cast(Le(wide, -1), kI64) * 100;
  });
  EXPECT_EQ(result, (Words{100, 3, 9}));
}

TEST_F(Vulkan, ALongLoopFinishesOrFails) {
  const Function kernel = MakeKernel(1, [](Code& code) {
    const Reg sum = code.Variable(code.Int(0, kI32));
    code.For(code.Int(0), Cast(code.Load(kI32, code.Binding(0), code.Int(0)), kI64), 1,
             [&](Reg i) { code.Set(sum, code.Get(sum) + Cast(i & 1, kI32)); });
    code.Store(code.Binding(0), code.Int(0), code.Get(sum));
  });
  const int64_t limit = device_.description().max_loop_trips;
  const std::string code = device_.Compile({kernel}).code;
  TenonBinding slot = Allocate(4);
  TenonFence* done = nullptr;
  for (const int32_t trips : {32000, 65530, 65534, 65535, 65536, 100000, 10}) {
    int32_t value = trips;
    ThrowIf(device_.plugin().write(device_.backend(), 0, &value, &slot, &done));
    try {
      device_.Execute(code, {TENON_COMMAND_DISPATCH, 0, 1}, {slot});
      ThrowIf(device_.plugin().read(device_.backend(), 0, &slot, &value, &done));
      EXPECT_EQ(value, trips / 2);
    } catch (const std::runtime_error& error) {
      EXPECT_THAT(error.what(), HasSubstr("kernel f0 made more trips"));
      EXPECT_TRUE(limit > 0 && trips > limit) << trips;
    }
  }
  Free(slot);
}

TEST(Validation, AFindingFailsTheWork) {
  // Stays loaded, so that LeakSanitizer can match it to leaks.supp.
  dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY);
  Device device = Open({{"vulkan_validation", "1"}});
  REQUIRE_DEVICE(device);
  TenonMemory* memory = nullptr;
  ThrowIf(device.plugin().allocate(device.backend(), 0, 256, &memory));
  testing::internal::CaptureStderr();
  EXPECT_THAT(
      [&] {
        device.Execute(device.Compile({}).code, {TENON_COMMAND_COPY},
                       {{memory, 0, 32}, {memory, 16, 32}});
      },
      Throws("overlap"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("Vulkan validation"));
  device.plugin().free(device.backend(), memory);
}

// What a device lacks, the plugin makes of other instructions.
class Lacking : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(device_); }

  // All triples of some edge cases; then random numbers, of which some nearly cancel or tie.
  template <typename Float, typename Bits>
  static std::vector<Column> Operands(ElementType type) {
    using Limits = std::numeric_limits<Float>;
    std::vector<Float> edges = {0,
                                Limits::denorm_min(),
                                Limits::min(),
                                0.5,
                                1,
                                1.5,
                                1 + Limits::epsilon(),
                                1 / Limits::epsilon() - 0.5F,
                                Limits::max(),
                                Limits::infinity(),
                                Limits::quiet_NaN()};
    for (const Float edge : std::vector(edges)) edges.push_back(-edge);
    std::vector<Column> columns(3, {type});
    const auto add = [&](std::array<Float, 3> row) {
      for (int i = 0; i < 3; ++i) columns[i].bits.push_back(std::bit_cast<Bits>(row[i]));
    };
    const size_t n = edges.size();
    for (size_t i = 0; i < n * n * n; ++i) add({edges[i % n], edges[i / n % n], edges[i / n / n]});
    std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
    const auto any = [&] { return std::bit_cast<Float>(static_cast<Bits>(random())); };
    const auto few_digits = [&] {
      return std::ldexp(static_cast<Float>(static_cast<int64_t>(random()) >> random() % 64),
                        static_cast<int>(random() % 80) - 70);
    };
    for (int i = 0; i < 15000; ++i) {
      const Float a = few_digits();
      const Float b = few_digits();
      add({any(), any(), any()});
      add({a, b, few_digits()});
      add({a, b, -a * b});
      add({a * b, b, b * b});
      add({a * Limits::min(), b, few_digits() * Limits::min()});
    }
    return columns;
  }

  // Each task takes one row, since lavapipe allows no long loop.
  Words Map(const std::vector<Column>& columns, ElementType result_type,
            const std::function<Reg(Reg, Reg, Reg)>& emit) {
    std::vector<Words> arrays = {columns[0].bits, columns[1].bits, columns[2].bits};
    const size_t rows = arrays[0].size();
    for (Words& array : arrays) array.resize(RoundUp(rows, 128));
    const Function kernel = device_.GroupKernel(3, 128, [&](Code& code, Reg thread) {
      const Reg row = code.Task() * 128 + thread;
      const ElementType type = columns[0].type;
      const auto load = [&](int i) {
        return code.Load(type, code.Binding(i), row * (type == kF32 ? 2 : 1));
      };
      const Reg bits = Bitcast(Cast(emit(load(0), load(1), load(2)), result_type),
                               IntegerType(BitWidth(result_type), false));
      code.Store(code.Binding(0), row, Cast(bits, kU64));
    });
    device_.Run({kernel}, {BytesOf(arrays[0]), BytesOf(arrays[1]), BytesOf(arrays[2])},
                CeilDiv(rows, 128));
    arrays[0].resize(rows);
    return arrays[0];
  }

  template <typename Float, typename Bits>
  void ExpectTheHostsBits(ElementType type) {
    if (device_.description().deviations != 0) GTEST_SKIP() << "the device deviates from IEEE 754";
    const std::vector<Column> columns = Operands<Float, Bits>(type);
    const auto expect = [&](const char* name, const std::function<Reg(Reg, Reg, Reg)>& emit,
                            const std::function<Float(Float, Float, Float)>& exact) {
      const Words results = Map(columns, type, emit);
      for (size_t row = 0; row < results.size(); ++row) {
        const auto x = [&](int i) {
          return std::bit_cast<Float>(static_cast<Bits>(columns[i].bits[row]));
        };
        const Float want = exact(x(0), x(1), x(2));
        const auto got = std::bit_cast<Float>(static_cast<Bits>(results[row]));
        if (std::isnan(want) ? std::isnan(got) : results[row] == std::bit_cast<Bits>(want))
          continue;
        ADD_FAILURE() << (std::ostringstream()
                          << std::hexfloat << name << " of " << x(0) << ", " << x(1) << ", " << x(2)
                          << " gave " << got << ", not " << want)
                             .str();
        return;
      }
    };
#define EXPECT_SAME(on_device, on_host)                                                 \
  expect(                                                                               \
      #on_device,                                                                       \
      [&](Reg a, [[maybe_unused]] Reg b, [[maybe_unused]] Reg c) { return on_device; }, \
      [](Float a, [[maybe_unused]] Float b, [[maybe_unused]] Float c) -> Float {        \
        return on_host;                                                                 \
      })
    EXPECT_SAME(a + b, a + b);
    EXPECT_SAME(a - b, a - b);
    EXPECT_SAME(a * b + c, a * b + c);
    EXPECT_SAME(a * 0 + (b + 0), a * 0 + (b + 0));
    EXPECT_SAME(a / b, a / b);
    EXPECT_SAME(Fma(a, b, c), std::fma(a, b, c));
    EXPECT_SAME(Sqrt(a), std::sqrt(a));
    EXPECT_SAME(a.code->Apply(TENON_OP_REM, type, {a, b}), std::fmod(a, b));
    EXPECT_SAME(a.code->Apply(TENON_OP_FLOOR, type, {a}), std::floor(a));
    EXPECT_SAME(a.code->Apply(TENON_OP_ROUND, type, {a}), std::nearbyint(a));
    EXPECT_SAME(Min(a, b), a < b ? a : b);
    EXPECT_SAME(Max(a, b), a > b ? a : b);
    EXPECT_SAME(Cast(Le(a, b), kI32) + Cast(Ne(a, b), kI32) * 2, (a <= b) + (a != b) * 2);
    EXPECT_SAME(Cast(Cast(a, kF64) * 3, kF32), static_cast<float>(static_cast<double>(a) * 3));
    EXPECT_SAME(Bitcast(a, IntegerType(BitWidth(type), true)),
                std::bit_cast<std::make_signed_t<Bits>>(a));
    EXPECT_SAME(Select(Lt(a * a, 1e36), Cast(a, kI64), a.code->Int(0)),
                a * a < Float{1e36F} ? static_cast<int64_t>(a) : 0);
  }

  Device device_ = Open({{"vulkan_without", GetParam()}});
};

TEST_P(Lacking, F32IsIeee) { ExpectTheHostsBits<float, uint32_t>(kF32); }

TEST_P(Lacking, F64IsIeee) { ExpectTheHostsBits<double, uint64_t>(kF64); }

TEST_P(Lacking, NeighboursStoreBytesAndAllAddToOneFloat) {
  const Function kernel = GpuKernel(2, 128, [](Code& code, Reg thread) {
    code.Store(code.Binding(0), thread + 1,
               code.Load(kI8, code.Binding(0), thread + 1) - Cast(thread, kI8));
    code.Atomic(TENON_OP_ADD, code.Binding(1), code.Int(0), Cast(thread, kF32));
  });
  std::vector<int8_t> bytes(131, 5);
  std::vector<float> sum = {0.5};
  device_.Run({kernel}, {BytesOf(bytes), BytesOf(sum)});
  for (int i = 0; i < 131; ++i) EXPECT_EQ(bytes[i], i == 0 || i > 128 ? 5 : 6 - i) << i;
  EXPECT_EQ(sum[0], 127 * 64 + 0.5);
}

INSTANTIATE_TEST_SUITE_P(Features, Lacking, testing::Values("", "f64+fma+div+narrow+fadd"));

class Programs : public Vulkan {
 protected:
  static Literal Run(const std::string& text, const Literal& argument) {
    const absl::StatusOr<Literals> results = RunOnDevice({.plugin = "vulkan"}, text, {argument});
    if (!results.ok()) throw std::runtime_error(results.status().ToString());
    return results->front();
  }
};

TEST_F(Programs, NestedLoopsRunPastTheDriversLimit) {
  const Literal result = Run(R"(
    func.func @main(%x: tensor<i32>) -> tensor<i32> {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %trips = stablehlo.constant dense<300> : tensor<i32>
      %r:2 = stablehlo.while(%i = %zero, %a = %x) : tensor<i32>, tensor<i32> cond {
        %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %s:2 = stablehlo.while(%j = %zero, %b = %a) : tensor<i32>, tensor<i32> cond {
          %more = stablehlo.compare LT, %j, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %next = stablehlo.add %j, %one : tensor<i32>
          %sum = stablehlo.add %b, %j : tensor<i32>
          stablehlo.return %next, %sum : tensor<i32>, tensor<i32>
        }
        %next = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %next, %s#1 : tensor<i32>, tensor<i32>
      }
      return %r#1 : tensor<i32>
    })",
                             Literal::Splat({kI32, {}}, 7));
  EXPECT_EQ(result.DoubleAt(0), 7 + 300 * (300 * 299 / 2));
}

TEST_F(Programs, ManyLongRowsAreScannedInParts) {
  const Literal result = Run(R"(
    func.func @main(%x: tensor<i32>) -> tensor<9x1xi32> {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %rows = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i32>) -> tensor<9x600000xi32>
      %sums = "stablehlo.reduce_window"(%rows, %zero) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %sum = stablehlo.add %a, %b : tensor<i32>
          stablehlo.return %sum : tensor<i32>
      }) {window_dimensions = array<i64: 1, 600000>, padding = dense<[[0, 0], [599999, 0]]> : tensor<2x2xi64>}
        : (tensor<9x600000xi32>, tensor<i32>) -> tensor<9x600000xi32>
      %last = stablehlo.slice %sums [0:9, 599999:600000] : (tensor<9x600000xi32>) -> tensor<9x1xi32>
      return %last : tensor<9x1xi32>
    })",
                             Literal::Splat({kI32, {}}, 3));
  EXPECT_EQ(result.DoubleAt(8), 1'800'000);
}

TEST_F(Programs, HugeWindowsAreReducedInPartsAndInOrder) {
  const Literal result = Run(R"(
    func.func @main(%least: tensor<i32>) -> tensor<3xi32> {
      %none = stablehlo.constant dense<-1> : tensor<i32>
      %numbers = stablehlo.iota dim = 0 : tensor<3000000xi32>
      %offsets = stablehlo.broadcast_in_dim %least, dims = [] : (tensor<i32>) -> tensor<3000000xi32>
      %terms = stablehlo.add %numbers, %offsets : tensor<3000000xi32>
      %last = "stablehlo.reduce_window"(%terms, %none) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %zero = stablehlo.constant dense<0> : tensor<i32>
          %is_none = stablehlo.compare LT, %b, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
          %later = stablehlo.select %is_none, %a, %b : tensor<i1>, tensor<i32>
          stablehlo.return %later : tensor<i32>
      }) {window_dimensions = array<i64: 2999999>, padding = dense<[[0, 1]]> : tensor<1x2xi64>}
        : (tensor<3000000xi32>, tensor<i32>) -> tensor<3xi32>
      return %last : tensor<3xi32>
    })",
                             Literal::Splat({kI32, {}}, 1));
  EXPECT_EQ(result.DoubleAt(0), 2'999'999);
  EXPECT_EQ(result.DoubleAt(1), 3'000'000);
  EXPECT_EQ(result.DoubleAt(2), 3'000'000);
}

TEST_F(Programs, AllUpdatesOfTwoArraysMayMeetAtOneElement) {
  const Literal result = Run(R"(
    func.func @main(%at: tensor<i32>) -> tensor<2xi32> {
      %zeros = stablehlo.constant dense<0> : tensor<2xi32>
      %ones = stablehlo.constant dense<1> : tensor<70000xi32>
      %ats = stablehlo.broadcast_in_dim %at, dims = [] : (tensor<i32>) -> tensor<70000x1xi32>
      %r:2 = "stablehlo.scatter"(%zeros, %zeros, %ats, %ones, %ones) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):
          %sum = stablehlo.add %a, %c : tensor<i32>
          %most = stablehlo.maximum %b, %d : tensor<i32>
          stablehlo.return %sum, %most : tensor<i32>, tensor<i32>
      }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
        : (tensor<2xi32>, tensor<2xi32>, tensor<70000x1xi32>, tensor<70000xi32>, tensor<70000xi32>)
          -> (tensor<2xi32>, tensor<2xi32>)
      %both = stablehlo.add %r#0, %r#1 : tensor<2xi32>
      return %both : tensor<2xi32>
    })",
                             Literal::Splat({kI32, {}}, 1));
  EXPECT_EQ(result.DoubleAt(0), 0);
  EXPECT_EQ(result.DoubleAt(1), 70001);
}

}  // namespace
}  // namespace tenon::test
