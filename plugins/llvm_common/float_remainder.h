// fmod for targets with no C library. LLVM's own `frem` is x - trunc(x / y) * y there, which
// rounds.
#pragma once

#include "llvm/IR/IRBuilder.h"

namespace tenon::plugin {

// Takes scalars or vectors of floats or doubles. Leaves the builder in a new block.
llvm::Value* FloatRemainder(llvm::IRBuilder<>& builder, llvm::Value* x, llvm::Value* y);

}  // namespace tenon::plugin
