// The opcodes for matrix fragments, and the copies that feed them, as PTX's instructions.
#pragma once

#include "c_api/tenon_kernel.h"
#include "gpu_cuda/target.h"
#include "llvm/IR/IRBuilder.h"

namespace tenon::plugin::cuda {

// `thread` is the I64 number of the thread in its block. Null for an opcode without a value.
llvm::Value* EmitMatrixOp(llvm::IRBuilder<>& builder, const Target& target, llvm::Value* thread,
                          const TenonInstruction& instruction,
                          llvm::ArrayRef<llvm::Value*> operands);

}  // namespace tenon::plugin::cuda
