#include "llvm_common/memory_access.h"

#include <algorithm>
#include <numeric>

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/Module.h"

namespace tenon::plugin {
namespace {

// Up to this stride, loading the gaps too and shuffling them away beats loading lane by lane.
constexpr int kMaxInterleavedStride = 4;
constexpr uint64_t kMaxPieceBytes = 16;

}  // namespace

MemoryAccess::MemoryAccess(llvm::IRBuilder<>& builder, llvm::Type* element, int lanes,
                           llvm::Value* address, llvm::MDNode* alias_tag)
    : builder_(builder),
      element_(element),
      lanes_(lanes),
      type_(lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes)),
      alignment_(element->getScalarSizeInBits() / 8),
      address_(address),
      alias_tag_(alias_tag) {}

void MemoryAccess::ForGpu(int alignment, bool is_constant) {
  is_gpu_ = true;
  is_constant_ = is_constant;
  if (alignment == 0) return;
  first_alignment_ =
      std::max(alignment_, llvm::commonAlignment(llvm::Align(kMaxPieceBytes), alignment));
}

llvm::Value* MemoryAccess::Load(int64_t stride, llvm::Value* mask) {
  if (is_gpu_) {
    llvm::Value* common_mask = mask && lanes_ > 1 ? llvm::getSplatValue(mask) : mask;
    if ((lanes_ == 1 || stride == 1) && (!mask || common_mask)) {
      return ZeroUnless(common_mask, [&] { return LoadPieces(); });
    }
    return LoadLanes([&](int lane) { return At(lane * stride); }, mask);
  }
  if (lanes_ == 1 || stride == 1) return LoadContiguous(0, mask);
  if (stride < 0 && -stride <= kMaxInterleavedStride) {
    MemoryAccess ascending(builder_, element_, lanes_, At((lanes_ - 1) * stride), alias_tag_);
    if (mask) mask = builder_.CreateVectorReverse(mask);
    return builder_.CreateVectorReverse(ascending.Load(-stride, mask));
  }
  if (stride > 1 && stride <= kMaxInterleavedStride) {
    return LoadInterleaved(static_cast<int>(stride), mask);
  }
  return LoadLanes([&](int lane) { return At(lane * stride); }, mask);
}

llvm::Value* MemoryAccess::Gather(llvm::Value* offsets, llvm::Value* mask) {
  return LoadLanes(
      [&](int lane) {
        return builder_.CreateGEP(element_, address_, builder_.CreateExtractElement(offsets, lane));
      },
      mask);
}

void MemoryAccess::Store(int64_t stride, llvm::Value* value) {
  const auto store = [&](llvm::Value* part, int64_t offset) {
    Tagged(builder_.CreateAlignedStore(part, At(offset), alignment_));
  };
  if (lanes_ == 1 || stride == 1) return is_gpu_ ? StorePieces(value) : store(value, 0);
  if (stride == -1 && !is_gpu_) return store(builder_.CreateVectorReverse(value), 1 - lanes_);
  for (int lane = 0; lane < lanes_; ++lane) {
    store(builder_.CreateExtractElement(value, lane), lane * stride);
  }
}

llvm::Value* MemoryAccess::At(int64_t offset) {
  return offset == 0 ? address_ : builder_.CreateGEP(element_, address_, builder_.getInt64(offset));
}

llvm::Value* MemoryAccess::Tagged(llvm::Instruction* access) {
  access->setMetadata(llvm::LLVMContext::MD_tbaa, alias_tag_);
  if (is_constant_) {
    access->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(builder_.getContext(), {}));
  }
  return access;
}

llvm::Value* MemoryAccess::LoadContiguous(int64_t offset, llvm::Value* mask) {
  if (!mask) return Tagged(builder_.CreateAlignedLoad(type_, At(offset), alignment_));
  return Tagged(builder_.CreateMaskedLoad(type_, At(offset), alignment_, mask,
                                          llvm::Constant::getNullValue(type_)));
}

// Covers the span with whole vectors. The last is moved back to end on the last lane's element.
llvm::Value* MemoryAccess::LoadInterleaved(int stride, llvm::Value* mask) {
  const int span = (lanes_ - 1) * stride + 1;
  llvm::Value* result = llvm::Constant::getNullValue(type_);
  for (int lane = 0; lane < lanes_;) {
    const int start = std::min(lane * stride / lanes_ * lanes_, span - lanes_);
    llvm::SmallVector<int> picks(lanes_);
    std::iota(picks.begin(), picks.end(), 0);
    llvm::SmallVector<int> mask_picks(lanes_, lanes_);
    for (; lane < lanes_ && lane * stride < start + lanes_; ++lane) {
      picks[lane] = lanes_ + lane * stride - start;
      mask_picks[lane * stride - start] = lane;
    }
    llvm::Value* part_mask = nullptr;
    if (mask) {
      llvm::Value* none = llvm::Constant::getNullValue(mask->getType());
      part_mask = builder_.CreateShuffleVector(mask, none, mask_picks);
    }
    result = builder_.CreateShuffleVector(result, LoadContiguous(start, part_mask), picks);
  }
  return result;
}

// Hardware gathers are slower than this on many CPUs. There a lane that is masked off reads a
// constant zero, which needs no branch.
llvm::Value* MemoryAccess::LoadLanes(llvm::function_ref<llvm::Value*(int)> address_of,
                                     llvm::Value* mask) {
  llvm::Value* result = llvm::PoisonValue::get(type_);
  for (int lane = 0; lane < lanes_; ++lane) {
    llvm::Value* address = address_of(lane);
    llvm::Value* wanted = mask ? builder_.CreateExtractElement(mask, lane) : nullptr;
    if (wanted && !is_gpu_) address = builder_.CreateSelect(wanted, address, AddressOfZero());
    llvm::Value* value = ZeroUnless(is_gpu_ ? wanted : nullptr, [&] {
      return Tagged(builder_.CreateAlignedLoad(element_, address, alignment_));
    });
    result = builder_.CreateInsertElement(result, value, lane);
  }
  return result;
}

llvm::Value* MemoryAccess::AddressOfZero() {
  llvm::Module& module = *builder_.GetInsertBlock()->getModule();
  if (llvm::GlobalVariable* zero = module.getNamedGlobal("zero")) return zero;
  return new llvm::GlobalVariable(module, builder_.getInt64Ty(), /*isConstant=*/true,
                                  llvm::GlobalValue::PrivateLinkage, builder_.getInt64(0), "zero");
}

llvm::Align MemoryAccess::AlignmentOf(int lane) const {
  return llvm::commonAlignment(first_alignment_, lane * alignment_.value());
}

int MemoryAccess::PieceLanes(int first) const {
  const uint64_t aligned = AlignmentOf(first).value() / alignment_.value();
  return static_cast<int>(llvm::bit_floor(std::min<uint64_t>(aligned, lanes_ - first)));
}

llvm::Value* MemoryAccess::LoadPieces() {
  if (lanes_ == 1) return Tagged(builder_.CreateAlignedLoad(type_, address_, first_alignment_));
  llvm::Value* result = llvm::PoisonValue::get(type_);
  for (int first = 0; first < lanes_; first += PieceLanes(first)) {
    const int count = PieceLanes(first);
    llvm::Type* type = count == 1 ? element_ : llvm::FixedVectorType::get(element_, count);
    llvm::Value* piece = Tagged(builder_.CreateAlignedLoad(type, At(first), AlignmentOf(first)));
    if (count == lanes_) return piece;
    for (int i = 0; i < count; ++i) {
      llvm::Value* value = count == 1 ? piece : builder_.CreateExtractElement(piece, i);
      result = builder_.CreateInsertElement(result, value, first + i);
    }
  }
  return result;
}

void MemoryAccess::StorePieces(llvm::Value* value) {
  for (int first = 0; first < lanes_; first += PieceLanes(first)) {
    const int count = PieceLanes(first);
    llvm::Value* piece = value;
    if (count < lanes_) {
      piece = count == 1 ? builder_.CreateExtractElement(value, first)
                         : builder_.CreateShuffleVector(
                               value, llvm::createSequentialMask(first, count, 0));
    }
    Tagged(builder_.CreateAlignedStore(piece, At(first), AlignmentOf(first)));
  }
}

// A null `condition` is true.
llvm::Value* MemoryAccess::ZeroUnless(llvm::Value* condition,
                                      llvm::function_ref<llvm::Value*()> load) {
  if (!condition) return load();
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  auto* taken = llvm::BasicBlock::Create(builder_.getContext(), "", before->getParent());
  auto* after = llvm::BasicBlock::Create(builder_.getContext(), "", before->getParent());
  builder_.CreateCondBr(condition, taken, after);
  builder_.SetInsertPoint(taken);
  llvm::Value* value = load();
  builder_.CreateBr(after);
  builder_.SetInsertPoint(after);
  llvm::PHINode* result = builder_.CreatePHI(value->getType(), 2);
  result->addIncoming(value, taken);
  result->addIncoming(llvm::Constant::getNullValue(value->getType()), before);
  return result;
}

}  // namespace tenon::plugin
