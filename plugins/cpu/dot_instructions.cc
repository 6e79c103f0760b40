#include "cpu/dot_instructions.h"

#include <optional>

#include "common/failure.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace tenon::plugin::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;

// For the widest vectors that the processor has.
std::optional<intrinsic::ID> InstructionFor(const Processor& target, TenonDotKind kind) {
  if (!target.Has("avx2")) return std::nullopt;
  const bool is_wide = target.Has("avx512bw");
  const bool has_vnni = target.Has(is_wide ? "avx512vnni" : "avxvnni");
  switch (kind) {
    case TENON_DOT_I16:
      if (!has_vnni)
        return is_wide ? intrinsic::x86_avx512_pmaddw_d_512 : intrinsic::x86_avx2_pmadd_wd;
      return is_wide ? intrinsic::x86_avx512_vpdpwssd_512 : intrinsic::x86_avx512_vpdpwssd_256;
    case TENON_DOT_U8_I8:
      if (!has_vnni) break;
      return is_wide ? intrinsic::x86_avx512_vpdpbusd_512 : intrinsic::x86_avx512_vpdpbusd_256;
    case TENON_DOT_BF16:
      // Only AMD's cores run it at the rate of a multiply-add.
      if (!is_wide || !target.Has("avx512bf16") || !target.machine.cpu.starts_with("znver")) break;
      return intrinsic::x86_avx512bf16_dpbf16ps_512;
  }
  return std::nullopt;
}

// Without i8mm, both factors must be signed. So the unsigned one is made 128 smaller, and a second
// instruction makes up for that.
llvm::Value* EmitArmDot(const Processor& target, llvm::IRBuilder<>& builder, llvm::Value* totals,
                        llvm::Value* a, llvm::Value* b) {
  llvm::Type* bytes = llvm::FixedVectorType::get(builder.getInt8Ty(), 16);
  const auto dot = [&](intrinsic::ID instruction, llvm::Value* sums, llvm::Value* left) {
    return builder.CreateIntrinsic(instruction, {sums->getType(), bytes},
                                   {sums, left, builder.CreateBitCast(b, bytes)});
  };
  a = builder.CreateBitCast(a, bytes);
  if (target.Has("i8mm")) return dot(intrinsic::aarch64_neon_usdot, totals, a);
  llvm::Value* minus_128 = llvm::ConstantInt::get(bytes, 0x80);
  return builder.CreateSub(
      dot(intrinsic::aarch64_neon_sdot, totals, builder.CreateXor(a, minus_128)),
      dot(intrinsic::aarch64_neon_sdot, llvm::Constant::getNullValue(totals->getType()),
          minus_128));
}

}  // namespace

uint64_t DotKindsOf(const Processor& target) {
  if (target.Has("dotprod")) return uint64_t{1} << TENON_DOT_U8_I8;
  uint64_t kinds = 0;
  for (const TenonDotKind kind : {TENON_DOT_I16, TENON_DOT_U8_I8, TENON_DOT_BF16}) {
    if (InstructionFor(target, kind)) kinds |= uint64_t{1} << kind;
  }
  return kinds;
}

llvm::Value* EmitDot(const Processor& target, llvm::IRBuilder<>& builder, TenonDotKind kind,
                     llvm::Value* totals, llvm::Value* a, llvm::Value* b) {
  if (target.Has("dotprod") && kind == TENON_DOT_U8_I8 &&
      totals->getType() == llvm::FixedVectorType::get(builder.getInt32Ty(), 4)) {
    return EmitArmDot(target, builder, totals, a, b);
  }
  const std::optional<intrinsic::ID> instruction = InstructionFor(target, kind);
  llvm::FunctionType* type =
      instruction ? intrinsic::getType(builder.getContext(), *instruction) : nullptr;
  if (type == nullptr || type->getReturnType() != totals->getType()) {
    throw Failure(TENON_INVALID_ARGUMENT, "the target has no DOT of this kind and size");
  }
  // Versions of LLVM differ in the types that they give the factors.
  llvm::Type* factors = type->params().back();
  a = builder.CreateBitCast(a, factors);
  b = builder.CreateBitCast(b, factors);
  if (type->getNumParams() == 3) return builder.CreateIntrinsic(*instruction, {}, {totals, a, b});
  return builder.CreateAdd(totals, builder.CreateIntrinsic(*instruction, {}, {a, b}));
}

}  // namespace tenon::plugin::cpu
