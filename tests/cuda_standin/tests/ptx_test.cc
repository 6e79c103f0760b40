#include <algorithm>
#include <array>

#include "tests/fixture.h"

namespace {

using Ptx = Standin;

TEST_F(Ptx, InstructionsGiveTheirDocumentedResults) {
  // Each leaves its result in %r0.
  const std::vector<std::pair<std::string, uint32_t>> cases = {
      {"mul.hi.s32 %r0, -2, 0x40000000;", 0xFFFFFFFF},
      {"mul.hi.u64 %d0, -1, 6; cvt.u32.u64 %r0, %d0;", 5},
      {"mul.wide.s16 %r0, -3, 20000;", -60000},
      {"add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; madc.hi.u32 %r0, -1, 3, 4;", 7},
      {"sub.cc.u64 %d0, 0, 1; subc.cc.u64 %d0, 5, 5; subc.u32 %r0, 9, 1;", 7},
      {"div.s32 %r0, -7, 2;", -3},
      {"rem.s32 %r0, 0x80000000, -1;", 0},
      {"shr.s32 %r0, -8, 40;", -1},
      {"shl.b32 %r0, 1, 32;", 0},
      {"bfe.s32 %r0, 0x0F00, 8, 4;", -1},
      {"bfe.u32 %r0, 0xAB000000, 28, 9;", 0xA},
      {"bfi.b32 %r0, 0xF5, 0x11111111, 8, 4;", 0x11111511},
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x7180U;", 0x7711FF80},
      {"shf.l.wrap.b32 %r0, 0xA0000000, 1, 36;", 0x1A},
      {"shf.r.clamp.b32 %r0, 1, 2, 99;", 2},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1E;", 0x1E},
      {"brev.b32 %r0, 6;", 0x60000000},
      {"clz.b64 %r0, 1;", 63},
      {"min.s16x2 %r0, 0xFFFF0005, 0x00010002;", 0xFFFF0002},
      {"mov.b64 %d0, 0x200000001; mov.b64 {_, %r0}, %d0;", 2},
      {"cvt.sat.u8.s32 %r0, 300;", 255},
      {"cvt.s8.s32 %r0, 0x180;", -128},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7FFFFFFF},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
      {"cvt.rni.s32.f64 %r0, 2.5;", 2},
      {"cvt.rmi.s32.f32 %r0, -2.25;", -3},
      {"cvt.rp.f32.s32 %r0, 16777217;", 0x4B800001},
      {"cvt.rz.f16.f32 %h0, 70000.0; cvt.u32.u16 %r0, %h0;", 0x7BFF},
      {"cvt.rm.bf16.f32 %h0, 0fBF800001; cvt.u32.u16 %r0, %h0;", 0xBF81},
      // Just above a tie: rounding through f32 would go down.
      {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001; cvt.u32.u16 %r0, %h0;", 0x3C01},
      {"cvt.rn.f16x2.f32 %r0, 1.0, 2.0;", 0x3C004000},
      {"cvt.rn.bf16.f32 %h0, 0f3F808000; cvt.u32.u16 %r0, %h0;", 0x3F80},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F818000, 0f7F7FFFFF;", 0x3F827F80},
      {"cvt.rn.bf16x2.f32 %r0, 0fFFC00001, 0f00018000;", 0x7FFF0002},
      {"mov.b16 %h0, 0x8001; cvt.f32.bf16 %r0, %h0;", 0x80010000},
      {"cvt.rna.tf32.f32 %r0, 0fBF801000;", 0xBF802000},
      {"fma.rn.bf16 %h0, 0x3FC0, 0x3F81, 0x8080; cvt.u32.u16 %r0, %h0;", 0x3FC1},
      {"add.rp.f32 %r0, 1.0, 0f00000001;", 0x3F800001},
      {"add.rn.f32 %r0, 1.0, 0f00000001;", 0x3F800000},
      {"mul.ftz.f32 %r0, 0f80000001, 1.0;", 0x80000000},
      {"add.sat.f32 %r0, 0.75, 0.75;", 0x3F800000},
      {"div.rn.f32 %r0, 0.0, 0.0;", 0x7FFFFFFF},
      {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f32 %r0, 0f7FC00000, 1.0;", 0x3F800000},
      {"max.NaN.f32 %r0, 0f7FC00000, 1.0;", 0x7FFFFFFF},
      {"copysign.f32 %r0, -1.0, 2.0;", 0xC0000000},
      {"setp.ne.f32 %p0|%p1, 0f7FC00000, 1.0; selp.b32 %r0, 1, 2, %p1;", 1},
      {"testp.subnormal.f32 %p0, 0f00000001; set.ltu.and.u32.f32 %r0, 1.0, 2.0, %p0;", -1},
      {".local .b32 slot; ld.local.b32 %r0, [slot];", kPoisonWord},
      {".shared .b32 slot; ld.shared.b32 %r0, [slot];", kPoisonWord},
      {"st.global.b8 [%base], 0x80; ld.global.s8 %d0, [%base]; mov.b64 {_, %r0}, %d0;", -1},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(Transform(text + "st.global.b32 [%mine], %r0;", {0}), Words{expected}) << text;
  }
}

TEST_F(Ptx, WhatIsUnknownFailsToLoadWithALog) {
  for (const char* body :
       {"frobnicate.b32 %r0, %r1;", "add.odd.s32 %r0, %r1, %r2;", "add.s32 %r0, %r1, %d2;",
        "add.s32 %r0, %r1;", "neg.s32 %r0, %r1, %r2;", "mov.b32 %r8, 0;", "bra nowhere;",
        "call missing;", "add.s32 %r0 %r1;"}) {
    std::array<char, 200> log{};
    std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size())};
    CUmodule module = nullptr;
    EXPECT_EQ(
        cuModuleLoadDataEx(&module, ModuleText(body).c_str(), 2, options.data(), values.data()),
        CUDA_ERROR_INVALID_PTX)
        << body;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "line 5", log.data());
  }
}

TEST_F(Ptx, LanesLeaveALoopOneByOneAndMeetAgain) {
  const Words sums = Transform(R"(
    mov.b32 %r0, 0; mov.b32 %r1, %thread;
    again: add.s32 %r0, %r0, %r1; sub.s32 %r1, %r1, 1; setp.gt.s32 %p0, %r1, 0; @%p0 bra again;
    shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.global.b32 [%mine], %r0;)",
                               Words(40));
  for (uint32_t i = 0; i < 40; ++i) EXPECT_EQ(sums[i ^ 1], i * (i + 1) / 2);
}

TEST_F(Ptx, ShufflesAndBarriersWaitForLanesInLaterCode) {
  for (const std::string meet : {"", "bar.sync 0;"}) {
    EXPECT_EQ(
        Transform("mov.b32 %r0, 1; setp.eq.s32 %p0, %thread, 1; @%p0 bra cold; back:" + meet +
                      "shfl.sync.idx.b32 %r0, %r0, 1, 31, -1; st.global.b32 [%mine], %r0; ret;"
                      "cold: mov.b32 %r0, 7; bra back;",
                  Words(3)),
        Words(3, 7));
  }
}

TEST_F(Ptx, ShufflesAndVotesFollowTheirMasks) {
  const std::string store = "st.global.b32 [%mine], %r0;";
  EXPECT_EQ(Transform("shfl.sync.down.b32 %r0, %thread, 1, 0x1C1F, -1;" + store, Words(6)),
            (Words{1, 2, 3, 3, 5, kPoisonWord}));
  EXPECT_EQ(Transform("shfl.sync.up.b32 %r0, %thread, 2, 0, 15;" + store, Words(4)),
            (Words{0, 1, 0, 1}));
  EXPECT_EQ(Transform("setp.eq.s32 %p0, %thread, 1; vote.sync.ballot.b32 %r0, !%p0, 7;" + store,
                      Words(3)),
            Words(3, 5));
  ExpectFault("shfl.sync.idx.b32 %r0, %thread, 0, 31, 1;", 2, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "member mask");
  ExpectFault("setp.eq.s32 %p0, %thread, 0; @%p0 bar.warp.sync 3; bar.sync 0;", 2,
              CUDA_ERROR_LAUNCH_FAILED, "never arrive");
}

TEST_F(Ptx, CallsFunctionsAndReadsTables) {
  const std::string declarations = R"(
    .const .align 4 .b32 table[3] = {10, 20};
    .func (.param .b32 out) look_up(.param .b32 in) {
      .reg .b32 %r<2>; .reg .b64 %d<1>;
      ld.param.b32 %r0, [in]; mov.b64 %d0, table; mad.wide.u32 %d0, %r0, 4, %d0;
      ld.const.b32 %r1, [%d0]; st.param.b32 [out], %r1; ret;
    })";
  EXPECT_EQ(Transform(R"(
    { .param .b32 a; .param .b32 b; st.param.b32 [a], %thread; call.uni (b), look_up, (a);
      ld.param.b32 %r0, [b]; }
    targets: .branchtargets keep, bump, bump;
    brx.idx %thread, targets;
    bump: add.s32 %r0, %r0, 1;
    keep: st.global.b32 [%mine], %r0;)",
                      Words(3), declarations),
            (Words{10, 21, 1}));
}

TEST_F(Ptx, AtomicsSeeEveryThreadOfEveryBlock) {
  const CUdeviceptr totals = Upload(Words(3));
  EXPECT_OK(Launch(Compile(R"(
    red.global.add.f32 [%base], 0.5; atom.max.u32 %r0, [%base+4], %thread;
    ld.global.b32 %r0, [%base+8];
    retry: add.s32 %r1, %r0, 1; atom.global.cas.b32 %r2, [%base+8], %r0, %r1;
    setp.ne.s32 %p0, %r2, %r0; mov.b32 %r0, %r2; @%p0 bra retry;)"),
                   totals, 100, 3));
  EXPECT_EQ(Download(totals, 3), (Words{0x43160000, 99, 300}));
}

TEST_F(Ptx, BlocksRunOutOfOrder) {
  const CUdeviceptr order = Upload(Words(6));
  EXPECT_OK(Launch(Compile("atom.global.add.u32 %r0, [%base+20], 1; mov.u32 %r1, %ctaid.x;"
                           "mad.wide.u32 %d0, %r0, 4, %base; st.global.b32 [%d0], %r1;"),
                   order, 1, 5));
  const Words blocks = Download(order, 5);
  EXPECT_NE(blocks, Iota(5));
  EXPECT_TRUE(std::ranges::is_permutation(blocks, Iota(5)));
}

// Thread i passes its index to thread i ^ `distance` through the array at %d0.
std::string Exchange(const std::string& array, int distance, const std::string& barrier) {
  return array + "mad.wide.u32 %d1, %thread, 4, %d0; st.b32 [%d1], %thread;" + barrier +
         "xor.b32 %r0, %thread, " + std::to_string(distance) +
         "; mad.wide.u32 %d1, %r0, 4, %d0; ld.b32 %r0, [%d1];";
}

constexpr const char* kSharedArray = ".shared .b32 array[64]; cvta.shared.u64 %d0, array;";

TEST_F(Ptx, CatchesADroppedBarrierInSharedMemory) {
  const std::string store = "st.global.b32 [%mine], %r0;";
  EXPECT_EQ(Transform(Exchange(kSharedArray, 32, "bar.sync 0;") + store, Words(64))[1], 33);
  EXPECT_EQ(Transform(Exchange(kSharedArray, 1, "bar.warp.sync -1;") + store, Words(64))[1], 0);
  for (const std::string& body : {Exchange(kSharedArray, 32, ""), Exchange(kSharedArray, 1, ""),
                                  Exchange(kSharedArray, 32, "bar.warp.sync -1;"),
                                  Exchange(kSharedArray, 32, "bar.sync 0;") +
                                      "mad.wide.u32 %d1, %thread, 4, %d0; st.b32 [%d1], 0;"}) {
    ExpectFault(body, 64, CUDA_ERROR_LAUNCH_FAILED, "race in shared memory");
  }
}

TEST_F(Ptx, NeighbouringBytesAndAtomicsDoNotRace) {
  EXPECT_EQ(Transform(R"(
    .shared .align 4 .b8 bytes[64]; mov.u32 %r0, bytes; add.s32 %r0, %r0, %thread;
    st.shared.b8 [%r0], 0; bar.sync 0; red.shared.add.u32 [bytes], 1; bar.sync 0;
    ld.shared.b32 %r0, [bytes]; st.global.b32 [%mine], %r0;)",
                      Words(64)),
            Words(64, 64));
}

TEST_F(Ptx, ADroppedBarrierInGlobalMemoryGivesWrongValues) {
  const auto run = [&](const std::string& barrier) {
    return Transform(
        Exchange("mov.b64 %d0, %base;", 32, barrier) + "bar.sync 0; st.global.b32 [%mine], %r0;",
        Words(64));
  };
  EXPECT_EQ(run("bar.sync 0;")[40], 8);
  EXPECT_EQ(run("")[40], 0);
}

TEST_F(Ptx, CatchesDivergentBarriers) {
  ExpectFault("setp.eq.s32 %p0, %thread, 40; @%p0 ret; bar.sync 0;", 64, CUDA_ERROR_LAUNCH_FAILED,
              "thread (40,0,0): the thread never arrives");
  ExpectFault("setp.lt.s32 %p0, %thread, 5; @%p0 bar.sync 0; @!%p0 bar.sync 0;", 32,
              CUDA_ERROR_LAUNCH_FAILED, "different barrier");
}

TEST_F(Ptx, CatchesBadAccesses) {
  constexpr CUresult kIllegal = CUDA_ERROR_ILLEGAL_ADDRESS;
  ExpectFault("st.global.b32 [%mine+4], 0;", 33, kIllegal,
              "kernel k, PTX line 5, block (0,0,0), thread (32,0,0)");
  ExpectFault("ld.global.b8 %h0, [%mine+4];", 7, kIllegal,
              "offset 28 are outside an allocation of 28");
  ExpectFault("ld.global.b32 %r0, [%mine+-4];", 32, kIllegal, "offset -4");
  ExpectFault("ld.global.b32 %r0, [0];", 1, kIllegal, "neither device memory");
  ExpectFault(".shared .b32 slot; st.shared.b32 [slot+4], 0;", 1, kIllegal, "shared memory");
  ExpectFault(".local .b32 slot; st.local.b32 [slot+4], 0;", 2, kIllegal, "local memory");
  ExpectFault("ld.global.v2.b32 {%r0, %r1}, [%mine];", 4, CUDA_ERROR_MISALIGNED_ADDRESS,
              "thread (1,0,0)");
  ExpectFault("trap;", 1, CUDA_ERROR_LAUNCH_FAILED, "trap");
}

}  // namespace
