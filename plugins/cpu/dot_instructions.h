// The instructions behind TENON_OP_DOT.
#pragma once

#include <cstdint>

#include "c_api/tenon_kernel.h"
#include "cpu/target.h"
#include "llvm/IR/IRBuilder.h"

namespace tenon::plugin::cpu {

// The kinds that are faster on this processor than widened factors would be, as bits.
uint64_t DotKindsOf(const Processor& target);

llvm::Value* EmitDot(const Processor& target, llvm::IRBuilder<>& builder, TenonDotKind kind,
                     llvm::Value* totals, llvm::Value* a, llvm::Value* b);

}  // namespace tenon::plugin::cpu
