// mma, ldmatrix, cp.async and dynamic shared memory. The layouts here are the formulas of NVIDIA's
// documentation; tests/release/test_tensor_cores.py checks them against CuTe and Triton.
#include <bit>
#include <cstring>
#include <random>

#include "narrow_float.h"
#include "tests/fixture.h"

namespace {

using cuda_standin::ToBFloat;
using cuda_standin::ToHalf;

constexpr size_t kLanes = 32;

// Register i of a lane is word 32 * i + lane of the kernel's argument.
std::string Registers(const std::string& opcode, int first, int count) {
  std::string text;
  for (int i = first; i < first + count; ++i) {
    const std::string name = "%x" + std::to_string(i);
    const std::string place = "[%mine+" + std::to_string(128 * i) + "]";
    const bool loads = opcode == "ld";
    text.append(opcode).append(".global.b32 ").append(loads ? name : place);
    text.append(",").append(loads ? place : name).append(";");
  }
  return text;
}

std::string List(int first, int count) {
  std::string text;
  for (int i = first; i < first + count; ++i)
    text += (i == first ? "{%x" : ",%x") + std::to_string(i);
  return text + "}";
}

class Matrices : public Standin {
 protected:
  Words RunWarp(const std::string& body, const Words& words) {
    const CUdeviceptr address = Upload(words);
    EXPECT_OK(Launch(Compile(".reg .b32 %x<10>;" + body), address, kLanes));
    return Download(address, words.size());
  }

  // The registers are 4 of totals, then 2 * `b_count` of A and `b_count` of B.
  Words MultiplyAdd(const std::string& variant, int b_count, const Words& registers) {
    return RunWarp(Registers("ld", 0, 4 + 3 * b_count) + "mma.sync.aligned." + variant +
                       List(0, 4) + "," + List(4, 2 * b_count) + "," +
                       List(4 + 2 * b_count, b_count) + "," + List(0, 4) + ";" +
                       Registers("st", 0, 4),
                   registers);
  }
};

uint32_t FloatBits(float value) { return std::bit_cast<uint32_t>(value); }
uint32_t IntegerBits(float value) { return static_cast<int32_t>(value); }

TEST_F(Matrices, ProductsFollowTheDocumentedLayouts) {
  struct Case {
    std::string variant;
    int depth;
    int per_register;
    uint32_t (*factor)(float);
    uint32_t (*total)(float);
  };
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  for (const auto& [variant, depth, per_register, factor, total] :
       std::vector<Case>{{"m16n8k8.row.col.f32.f16.f16.f32", 8, 2, ToHalf, FloatBits},
                         {"m16n8k16.row.col.f32.f16.f16.f32", 16, 2, ToHalf, FloatBits},
                         {"m16n8k16.row.col.f32.bf16.bf16.f32", 16, 2, ToBFloat, FloatBits},
                         {"m16n8k8.row.col.f32.tf32.tf32.f32", 8, 1, FloatBits, FloatBits},
                         {"m16n8k32.row.col.s32.s8.s8.s32", 32, 4, IntegerBits, IntegerBits}}) {
    float a[16][32];
    float b[8][32];
    float c[16][8];
    const auto fill = [&](auto& matrix) {
      for (auto& row : matrix) {
        for (float& value : row) value = static_cast<float>(random() % 256) - 128;
      }
    };
    fill(a), fill(b), fill(c);
    const int b_count = depth / (4 * per_register);
    Words registers((4 + 3 * b_count) * kLanes);
    Words expected;
    for (int i = 0; i < 4 + 3 * b_count; ++i) {
      for (int lane = 0; lane < 32; ++lane) {
        const int group = lane / 4;
        const int member = lane % 4;
        uint32_t& word = registers[i * kLanes + lane];
        if (i < 4) {
          const int row = group + i / 2 * 8;
          const int column = member * 2 + i % 2;
          float sum = c[row][column];
          word = total(sum);
          for (int k = 0; k < depth; ++k) sum += a[row][k] * b[column][k];
          expected.push_back(total(sum));
          continue;
        }
        const int b_index = i - 4 - 2 * b_count;
        const float* const row = b_index < 0 ? a[group + i % 2 * 8] : b[group];
        const int first = ((b_index < 0 ? (i - 4) / 2 : b_index) * 4 + member) * per_register;
        const int bits = 32 / per_register;
        for (int e = 0; e < per_register; ++e) {
          word |= (factor(row[first + e]) & ~0U >> (32 - bits)) << e * bits;
        }
      }
    }
    Words results = MultiplyAdd(variant, b_count, registers);
    results.resize(expected.size());
    EXPECT_EQ(results, expected) << variant;
  }
}

TEST_F(Matrices, Tf32IgnoresLowBitsAndSumsAreTruncated) {
  const auto first_total = [&](float total, uint32_t factor) {
    Words registers(10 * kLanes, factor);
    registers[0] = FloatBits(total);
    return MultiplyAdd("m16n8k8.row.col.f32.tf32.tf32.f32", 2, registers)[0];
  };
  EXPECT_EQ(first_total(0, FloatBits(1) | 0x1FFF), FloatBits(8));
  // The products add up to half of the total's last place, and the nearest even total is above.
  EXPECT_EQ(first_total(0x1p27F + 16, FloatBits(1)), FloatBits(0x1p27F + 16));
}

TEST_F(Matrices, IntegerTotalsWrapUnlessTheySaturate) {
  Words registers(10 * kLanes, 0x01010101);
  registers[0] = 0x7FFFFFFF;
  EXPECT_EQ(MultiplyAdd("m16n8k32.row.col.s32.s8.s8.s32", 2, registers)[0], 0x8000001F);
  EXPECT_EQ(MultiplyAdd("m16n8k32.row.col.satfinite.s32.s8.s8.s32", 2, registers)[0], 0x7FFFFFFF);
}

// Copies the first 512 bytes of the argument to `tile`. %r0 is the address of each lane's 16.
constexpr const char* kFillTile =
    ".shared .align 16 .b8 tile[512]; mov.u32 %r0, tile; mad.lo.u32 %r0, %thread, 16, %r0;"
    "mad.wide.u32 %d0, %thread, 16, %base; ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%d0];"
    "st.shared.v4.b32 [%r0], {%r1, %r2, %r3, %r4};";

TEST_F(Matrices, LdmatrixTakesARowFromEachLane) {
  Words halves(128);
  for (uint32_t i = 0; i < halves.size(); ++i) halves[i] = 2 * i | (2 * i + 1) << 16;
  for (const int count : {1, 2, 4}) {
    for (const bool transposed : {false, true}) {
      // Lane n names row n ^ 5, and the lanes that are not needed name no memory at all.
      const Words results =
          RunWarp(std::string(kFillTile) + "bar.warp.sync -1; xor.b32 %r0, %r0, 80;" +
                      "setp.ge.u32 %p0, %thread, " + std::to_string(8 * count) +
                      "; @%p0 mov.b32 %r0, -1; ldmatrix.sync.aligned.m8n8.x" +
                      std::to_string(count) + (transposed ? ".trans" : "") + ".shared.b16" +
                      List(0, count) + ", [%r0];" + Registers("st", 0, count),
                  halves);
      for (uint32_t i = 0; i < count * kLanes; ++i) {
        const auto element = [&](uint32_t half) {
          uint32_t row = i % 32 / 4;
          uint32_t column = i % 4 * 2 + half;
          if (transposed) std::swap(row, column);
          return (i / 32 * 8 + (row ^ 5)) * 8 + column;
        };
        EXPECT_EQ(results[i], element(0) | element(1) << 16) << count << transposed << " " << i;
      }
    }
  }
}

TEST_F(Matrices, CatchesMisuse) {
  const std::string tile =
      ".shared .align 16 .b8 tile[528]; mov.u32 %r0, tile; mad.lo.u32 %r0, %thread, 16, %r0;";
  const std::string load = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r0];";
  const std::string store = "st.shared.b32 [%r0], 0;";
  // Other lanes receive the row that a lane names, so even its own writes need a barrier.
  ExpectFault(tile + store + load, 32, CUDA_ERROR_LAUNCH_FAILED, "race in shared memory");
  ExpectFault(tile + load + store, 32, CUDA_ERROR_LAUNCH_FAILED, "race in shared memory");
  ExpectFault(tile + "add.u32 %r0, %r0, 8;" + load, 32, CUDA_ERROR_MISALIGNED_ADDRESS, "16 bytes");
  ExpectFault(tile + load, 31, CUDA_ERROR_ILLEGAL_INSTRUCTION, "all 32 lanes");
  ExpectFault(
      "setp.eq.u32 %p0, %thread, 3; @%p0 ret; mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
      "{%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r6}, {%r0, %r1, %r2, %r3};",
      32, CUDA_ERROR_ILLEGAL_INSTRUCTION, "all 32 lanes");
}

using AsyncCopies = Standin;

// %r0 is the address of the thread's word in the first of three rows.
constexpr const char* kRows =
    ".shared .align 16 .b32 rows[192]; mov.u32 %r0, rows; mad.lo.u32 %r0, %thread, 4, %r0;";

std::string CopyToRow(int row, const std::string& last_operand = "") {
  return "cp.async.ca.shared.global [%r0+" + std::to_string(256 * row) + "], [%mine], 4" +
         last_operand + ";";
}

std::string ReturnRow(int row) {
  return "ld.shared.b32 %r1, [%r0+" + std::to_string(256 * row) + "]; st.global.b32 [%mine], %r1;";
}

TEST_F(AsyncCopies, LandOnlyWhenTheirGroupIsWaitedFor) {
  const std::string commit = "cp.async.commit_group;";
  const std::string start = kRows + std::string("st.shared.b32 [%r0+512], 0;") + CopyToRow(0) +
                            commit + CopyToRow(1) + commit + CopyToRow(2);
  for (const auto& [wait, landed] :
       std::vector<std::pair<std::string, int>>{{"bar.sync 0;", 0},
                                                {"cp.async.wait_group 2;", 0},
                                                {"cp.async.wait_group 1;", 1},
                                                {"cp.async.wait_group 0;", 2},
                                                {commit + commit + "cp.async.wait_group 1;", 3},
                                                {"cp.async.wait_all;", 3}}) {
    for (int row = 0; row < 3; ++row) {
      EXPECT_EQ(Transform(start + wait + ReturnRow(row), Iota(40)),
                row < landed ? Iota(40) : Words(40, kPoisonWord))
          << wait << row;
    }
  }
  // Each thread has groups of its own.
  EXPECT_EQ(Transform(kRows + CopyToRow(0) + "setp.eq.u32 %p0, %thread, 1; @%p0 " + commit +
                          "cp.async.wait_group 0;" + ReturnRow(0),
                      Iota(3)),
            (Words{kPoisonWord, 1, kPoisonWord}));
}

TEST_F(AsyncCopies, FillWhatTheSourceLacksWithZeros) {
  const std::string finish = "cp.async.wait_all;" + ReturnRow(0);
  EXPECT_EQ(Transform(kRows + CopyToRow(0, ", %thread") + finish, Words(5, 0x44332211)),
            (Words{0, 0x11, 0x2211, 0x332211, 0x44332211}));
  EXPECT_EQ(Transform(kRows + ("setp.eq.u32 %p0, %thread, 1;" + CopyToRow(0, ", %p0")) + finish,
                      Words(2, 7)),
            (Words{7, 0}));
  // Only the bytes that count must exist.
  EXPECT_EQ(Transform(kRows + ("cp.async.cg.shared.global [%r0], [%base], 16, 4;"
                               "cp.async.cg.shared.global [%r0+16], [0], 16, 0;" +
                               finish),
                      {9}),
            Words{9});
}

TEST_F(AsyncCopies, OtherThreadsNeedTheWaitAndThenABarrier) {
  const std::string start = kRows + CopyToRow(0);
  const std::string neighbour = "xor.b32 %r0, %r0, 128;";
  const std::string wait = "cp.async.wait_all;";
  const std::string barrier = "bar.sync 0;";
  EXPECT_EQ(Transform(start + wait + barrier + neighbour + ReturnRow(0), Iota(64))[1], 33);
  constexpr CUresult kFailed = CUDA_ERROR_LAUNCH_FAILED;
  ExpectFault(start + barrier + neighbour + ReturnRow(0), 64, kFailed, "has not been waited for");
  ExpectFault(start + barrier + wait + neighbour + ReturnRow(0), 64, kFailed, "race in shared");
  ExpectFault(start + CopyToRow(0), 64, kFailed, "has not been waited for");
  ExpectFault(start + wait + barrier + ReturnRow(0) + "xor.b32 %r0, %r0, 4;" + CopyToRow(0), 64,
              kFailed, "no barrier orders it");
  ExpectFault(kRows + CopyToRow(0, ", 5"), 1, CUDA_ERROR_ILLEGAL_INSTRUCTION, "src-size");
  ExpectFault(kRows + std::string("cp.async.cg.shared.global [%r0], [%base+4], 16, 4;"), 1,
              CUDA_ERROR_MISALIGNED_ADDRESS, "read of 16 bytes");
  ExpectFault(kRows + std::string("cp.async.cg.shared.global [%r0], [%base], 16;"), 1,
              CUDA_ERROR_ILLEGAL_ADDRESS, "read of 16 bytes");
}

using DynamicSharedMemory = Standin;

TEST_F(DynamicSharedMemory, AGraphNodeNeedsTheOptInToo) {
  constexpr int kMost = (227 << 10) - 4;
  CUfunction function = Compile(
      ".shared .b32 fixed; st.shared.b32 [fixed], 0; mov.u32 %r0, dynamic; and.b32 %r0, %r0, 127;"
      "st.shared.b32 [dynamic+200000], %r0; ld.shared.b32 %r0, [dynamic+200000];"
      "st.global.b32 [%base], %r0;",
      "", ".extern .shared .align 128 .b8 dynamic[];");
  CUdeviceptr result = Upload({1});
  void* parameter = &result;
  const CUDA_KERNEL_NODE_PARAMS launch = {function, 1, 1, 1, 1, 1, 1, 200004, &parameter};
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec exec = nullptr;
  EXPECT_OK(cuGraphCreate(&graph, 0));
  EXPECT_EQ(cuGraphAddKernelNode(&node, graph, nullptr, 0, &launch), CUDA_ERROR_INVALID_VALUE);
  constexpr auto kAttribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(cuFuncSetAttribute(function, kAttribute, kMost + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuFuncSetAttribute(function, kAttribute, kMost));
  EXPECT_OK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  EXPECT_OK(cuGraphInstantiate(&exec, graph, 0));
  EXPECT_OK(cuGraphLaunch(exec, stream_));
  EXPECT_EQ(Download(result, 1), Words{0});
  EXPECT_OK(cuGraphExecDestroy(exec));
  EXPECT_OK(cuGraphDestroy(graph));
}

}  // namespace
