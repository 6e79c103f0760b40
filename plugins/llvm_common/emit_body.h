// Translates kernel instructions to LLVM IR, one for one.
#pragma once

#include <functional>
#include <vector>

#include "c_api/tenon_kernel.h"
#include "llvm/IR/IRBuilder.h"

namespace tenon::plugin {

// What a GPU does in its own way. Values are scalars.
class GroupOps {
 public:
  virtual ~GroupOps() = default;
  virtual llvm::Value* Thread() = 0;
  virtual llvm::Value* SharedMemory() = 0;
  virtual void Barrier() = 0;
  virtual llvm::Value* Exchange(llvm::Value* value, llvm::Value* member) = 0;
  virtual llvm::SyncScope::ID AtomicScope() = 0;
  // An opcode from COPY_AHEAD to MATRIX_STORE, with the number of operands that it should have.
  virtual llvm::Value* MatrixOp(const TenonInstruction& instruction,
                                llvm::ArrayRef<llvm::Value*> operands) = 0;
};

// What depends on a target's instructions and calling convention.
struct Frame {
  std::vector<llvm::Value*> bindings;
  std::vector<llvm::Value*> arguments;
  llvm::Value* task = nullptr;
  std::function<llvm::Value*(int64_t bytes)> scratch;
  std::function<llvm::Function*(int64_t position)> subroutine;
  std::function<llvm::Value*(TenonDotKind, llvm::Value* totals, llvm::Value* a, llvm::Value* b)>
      dot;
  GroupOps* group = nullptr;  // Set where tasks are groups of threads.
};

// Emits the instructions and a return at the builder's position. Variables become allocas.
void EmitBody(const TenonFunction& function, const Frame& frame, llvm::IRBuilder<>& builder);

// For each binding of a kernel that calls nothing, whether any instruction may write to it.
std::vector<bool> WrittenBindings(const TenonFunction& kernel);

// Stack memory in the entry block of the function being built, where SROA looks for it.
llvm::AllocaInst* EntryAlloca(llvm::IRBuilder<>& builder, llvm::Type* type);

}  // namespace tenon::plugin
