// Vector loads and stores of every stride.
#pragma once

#include "llvm/IR/IRBuilder.h"

namespace tenon::plugin {

// Accesses `lanes` elements, counted from `address`. A `mask` may be null.
class MemoryAccess {
 public:
  // `alias_tag`, if not null, tells this memory from others.
  MemoryAccess(llvm::IRBuilder<>& builder, llvm::Type* element, int lanes, llvm::Value* address,
               llvm::MDNode* alias_tag);

  // A GPU moves aligned pieces of up to 16 bytes, and branches around lanes that are masked off.
  // `alignment` is the first lane's, or 0. A constant memory does not change during the kernel.
  void ForGpu(int alignment, bool is_constant);

  llvm::Value* Load(int64_t stride, llvm::Value* mask);
  llvm::Value* Gather(llvm::Value* offsets, llvm::Value* mask);
  void Store(int64_t stride, llvm::Value* value);

 private:
  llvm::Value* At(int64_t offset);
  llvm::Value* Tagged(llvm::Instruction* access);
  llvm::Value* LoadContiguous(int64_t offset, llvm::Value* mask);
  llvm::Value* LoadInterleaved(int stride, llvm::Value* mask);
  llvm::Value* LoadLanes(llvm::function_ref<llvm::Value*(int)> address_of, llvm::Value* mask);
  llvm::Value* AddressOfZero();
  int PieceLanes(int first) const;
  llvm::Align AlignmentOf(int lane) const;
  llvm::Value* LoadPieces();
  void StorePieces(llvm::Value* value);
  llvm::Value* ZeroUnless(llvm::Value* condition, llvm::function_ref<llvm::Value*()> load);

  llvm::IRBuilder<>& builder_;
  llvm::Type* element_;
  int lanes_;
  llvm::Type* type_;
  llvm::Align alignment_;
  llvm::Value* address_;
  llvm::MDNode* alias_tag_;
  bool is_gpu_ = false;
  bool is_constant_ = false;
  llvm::Align first_alignment_ = alignment_;
};

}  // namespace tenon::plugin
