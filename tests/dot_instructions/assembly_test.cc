// The instructions that each kind of dot becomes on each processor.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cpu/dot_instructions.h"
#include "llvm-c/Target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Module.h"

namespace tenon::plugin::cpu {
namespace {

using testing::ContainsRegex;

constexpr const char* kX86 = "x86_64-linux-gnu";
constexpr const char* kArm = "aarch64-linux-gnu";

// `extensions` are sorted.
Processor With(const char* triple, const char* cpu, const std::vector<std::string>& extensions) {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  return {cpu, {triple, cpu, "+" + llvm::join(extensions, ",+")}, extensions};
}

std::string AssemblyOf(const Processor& target, TenonDotKind kind, int lanes) {
  if ((DotKindsOf(target) >> kind & 1) == 0) return "not offered";
  const auto emit = [&](llvm::Module& module) {
    llvm::IRBuilder<> builder(module.getContext());
    llvm::Type* words = llvm::FixedVectorType::get(builder.getInt32Ty(), lanes);
    llvm::Type* totals =
        kind == TENON_DOT_BF16 ? words->getWithNewType(builder.getFloatTy()) : words;
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(totals, {totals, words, words}, false),
                               llvm::Function::ExternalLinkage, "step", module);
    builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
    builder.CreateRet(EmitDot(target, builder, kind, function->getArg(0), function->getArg(1),
                              function->getArg(2)));
  };
  return GenerateCode(target.machine, /*with_listings=*/true, emit).assembly;
}

TEST(DotInstructions, Avx2HasPairsAlone) {
  const Processor target = With(kX86, "haswell", {"avx2"});
  EXPECT_THAT(AssemblyOf(target, TENON_DOT_I16, 8), ContainsRegex("vpmaddwd.*ymm"));
  EXPECT_EQ(AssemblyOf(target, TENON_DOT_U8_I8, 8), "not offered");
}

TEST(DotInstructions, VnniTakesTheUnsignedFactorFirst) {
  EXPECT_THAT(AssemblyOf(With(kX86, "alderlake", {"avx2", "avxvnni"}), TENON_DOT_U8_I8, 8),
              ContainsRegex("vex.\\s+vpdpbusd\\s+%ymm2, %ymm1, %ymm0"));
  EXPECT_THAT(
      AssemblyOf(With(kX86, "znver4", {"avx2", "avx512bw", "avx512vnni"}), TENON_DOT_U8_I8, 16),
      ContainsRegex("vpdpbusd\\s+%zmm2, %zmm1, %zmm0"));
}

TEST(DotInstructions, OnlyAmdTakesBF16) {
  const std::vector<std::string> extensions = {"avx2", "avx512bf16", "avx512bw"};
  EXPECT_THAT(AssemblyOf(With(kX86, "znver4", extensions), TENON_DOT_BF16, 16),
              ContainsRegex("vdpbf16ps"));
  EXPECT_EQ(AssemblyOf(With(kX86, "cooperlake", extensions), TENON_DOT_BF16, 16), "not offered");
}

TEST(DotInstructions, ArmTakesBytes) {
  EXPECT_THAT(AssemblyOf(With(kArm, "generic", {"dotprod", "i8mm", "neon"}), TENON_DOT_U8_I8, 4),
              ContainsRegex("usdot\\s+v0.4s, v1.16b, v2.16b"));
  EXPECT_THAT(AssemblyOf(With(kArm, "generic", {"dotprod", "neon"}), TENON_DOT_U8_I8, 4),
              ContainsRegex("eor.*\\ssdot.*\\ssdot.*\\ssub"));
  EXPECT_EQ(AssemblyOf(With(kArm, "generic", {"neon"}), TENON_DOT_U8_I8, 4), "not offered");
}

}  // namespace
}  // namespace tenon::plugin::cpu
