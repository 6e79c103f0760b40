// Every shape has 16 rows, 16 columns and 32 bytes of depth. It takes two of PTX's `mma`, one for
// each half of the columns.
//
// A fragment of factors is four *quarters*, each of 8 rows or columns and 16 bytes of depth. Thread
// 4 * g + t has word t of row or column g in each of them. Of the totals, it has columns 2 * t and
// 2 * t + 1 of rows g and g + 8 in each half.
#include "gpu_cuda/tensor_cores.h"

#include "common/failure.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

namespace tenon::plugin::cuda {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr int kQuarters = 4;
constexpr int kQuarterSide = 8;
constexpr int kQuarterBytes = 16;
constexpr int kTotalsOfHalf = 4;

[[noreturn]] void Refuse(const std::string& cause) { throw Failure(TENON_INVALID_ARGUMENT, cause); }

int64_t StrideOf(Value* operand) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(operand);
  if (!constant) Refuse("the stride of a matrix is not a constant");
  return constant->getSExtValue();
}

llvm::CallInst* Call(llvm::IRBuilder<>& builder, intrinsic::ID id, llvm::ArrayRef<Value*> operands,
                     llvm::ArrayRef<llvm::Type*> overloads = {}) {
  llvm::CallInst* call = builder.CreateIntrinsic(id, overloads, operands);
  call->setConvergent();
  return call;
}

Value* ByteAddress(llvm::IRBuilder<>& builder, Value* memory, Value* index, int64_t element_bytes) {
  return builder.CreateGEP(builder.getInt8Ty(), memory,
                           builder.CreateMul(index, builder.getInt64(element_bytes)));
}

class Fragments {
 public:
  Fragments(llvm::IRBuilder<>& builder, const Target& target, Value* thread, int64_t number)
      : builder_(builder), target_(target), lane_(builder.CreateAnd(thread, kWarpSize - 1)) {
    const std::span<const TenonMatrixShape> shapes = target.MatrixShapes();
    if (number < 0 || number >= std::ssize(shapes)) {
      Refuse(target.name() + " has no matrix shape number " + std::to_string(number));
    }
    type_ = shapes[number].factor_type;
    size_ = 2 * kQuarterBytes / shapes[number].depth;
  }

  // `across` is the stride from one row or column to the next, and `along` that of the depth.
  Value* Load(bool is_left, Value* memory, Value* index, int64_t across, int64_t along) {
    Value* origin = ByteAddress(builder_, memory, index, size_);
    Value* words = llvm::PoisonValue::get(VectorOf(builder_.getInt32Ty(), kQuarters));
    // `ldmatrix` transposes only elements of 16 bits.
    Value* all = along == 1 || size_ == 2 ? LoadQuarters(is_left, origin, across, along) : nullptr;
    for (int quarter = 0; quarter < kQuarters; ++quarter) {
      Value* word = all ? builder_.CreateExtractValue(all, quarter)
                        : GatherWord(is_left, quarter, origin, along);
      words = builder_.CreateInsertElement(words, word, quarter);
    }
    return words;
  }

  Value* Multiply(Value* totals, Value* left, Value* right) {
    const bool is_integer = type_ == TENON_TYPE_I8;
    llvm::Type* words = VectorOf(builder_.getInt32Ty(), kQuarters);
    llvm::Type* total = is_integer ? builder_.getInt32Ty() : builder_.getFloatTy();
    if (totals->getType() != VectorOf(total, 2 * kTotalsOfHalf) || left->getType() != words ||
        right->getType() != words) {
      Refuse("the operands of a MATRIX_MULTIPLY are not fragments of its shape");
    }
    // Turing takes half of the depth at a time.
    const int quarters = target_.capability < 80 ? 1 : 2;
    for (int half = 0; half < 2; ++half) {
      for (int first = 0; first < 2; first += quarters) {
        llvm::SmallVector<Value*> operands;
        AppendFactors(operands, left, 2 * first, 2 * quarters);
        AppendFactors(operands, right, 2 * half + first, quarters);
        totals = AddToHalf(totals, half, operands);
      }
    }
    return totals;
  }

  void Store(Value* memory, Value* index, int64_t row_stride, Value* totals) {
    Value* own = Sum(Bits(2, 3), row_stride, Bits(0, 2), 2);
    Value* origin = ByteAddress(builder_, memory, builder_.CreateAdd(index, own), 4);
    for (int pair = 0; pair < kTotalsOfHalf; ++pair) {
      const int64_t offset = (pair % 2 * row_stride + pair / 2) * kQuarterSide;
      builder_.CreateAlignedStore(
          builder_.CreateShuffleVector(totals, llvm::ArrayRef<int>{2 * pair, 2 * pair + 1}),
          builder_.CreateConstGEP1_64(builder_.getInt32Ty(), origin, offset), llvm::Align(8));
    }
  }

 private:
  static llvm::Type* VectorOf(llvm::Type* element, int lanes) {
    return llvm::FixedVectorType::get(element, lanes);
  }

  // Of the thread's number in its warp.
  Value* Bits(int first, int count) {
    return builder_.CreateAnd(builder_.CreateLShr(lane_, first), (1 << count) - 1);
  }

  Value* Sum(Value* a, int64_t a_factor, Value* b, int64_t b_factor) {
    return builder_.CreateAdd(builder_.CreateMul(a, builder_.getInt64(a_factor)),
                              builder_.CreateMul(b, builder_.getInt64(b_factor)));
  }

  // `mma` wants the left quarters to go down the rows first, and the right ones along the depth.
  // This is the bit of a quarter's number that chooses its rows or columns.
  static int SideBit(bool is_left) { return is_left ? 0 : 1; }

  // Eight threads name the lines of 16 bytes that make up one quarter.
  Value* LoadQuarters(bool is_left, Value* origin, int64_t across, int64_t along) {
    Value* corner = Sum(Bits(3 + SideBit(is_left), 1), kQuarterSide * across,
                        Bits(4 - SideBit(is_left), 1), kQuarterBytes / size_ * along);
    Value* line = Sum(corner, 1, Bits(0, 3), along == 1 ? across : along);
    return Call(builder_,
                along == 1 ? intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16
                           : intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16,
                {ByteAddress(builder_, origin, line, size_)}, {origin->getType()});
  }

  Value* GatherWord(bool is_left, int quarter, Value* origin, int64_t along) {
    const int count = 4 / size_;
    const int64_t corner = int64_t{quarter >> SideBit(is_left) & 1} * kQuarterSide +
                           along * (quarter >> (1 - SideBit(is_left)) & 1) * kQuarterBytes / size_;
    Value* own =
        ByteAddress(builder_, origin, Sum(Bits(2, 3), 1, Bits(0, 2), count * along), size_);
    llvm::Type* factor = builder_.getIntNTy(8 * size_);
    Value* word = builder_.getInt32(0);
    for (int i = 0; i < count; ++i) {
      Value* bits =
          builder_.CreateLoad(factor, builder_.CreateConstGEP1_64(factor, own, corner + i * along));
      word = builder_.CreateOr(
          builder_.CreateShl(builder_.CreateZExt(bits, word->getType()), uint64_t{8} * size_ * i),
          word);
    }
    return word;
  }

  void AppendFactors(llvm::SmallVector<Value*>& operands, Value* words, int first, int count) {
    for (int i = first; i < first + count; ++i) {
      Value* word = builder_.CreateExtractElement(words, i);
      const bool is_half = type_ == TENON_TYPE_F16;
      operands.push_back(is_half ? builder_.CreateBitCast(word, VectorOf(builder_.getHalfTy(), 2))
                                 : word);
    }
  }

  Value* AddToHalf(Value* totals, int half, llvm::SmallVector<Value*> operands) {
    for (int i = 0; i < kTotalsOfHalf; ++i) {
      operands.push_back(builder_.CreateExtractElement(totals, half * kTotalsOfHalf + i));
    }
    Value* sums = Call(builder_, Instruction(), operands);
    for (int i = 0; i < kTotalsOfHalf; ++i) {
      totals = builder_.CreateInsertElement(totals, builder_.CreateExtractValue(sums, i),
                                            half * kTotalsOfHalf + i);
    }
    return totals;
  }

  intrinsic::ID Instruction() const {
    switch (type_) {
      case TENON_TYPE_F16:
        return target_.capability < 80 ? intrinsic::nvvm_mma_m16n8k8_row_col_f32_f32
                                       : intrinsic::nvvm_mma_m16n8k16_row_col_f32_f32;
      case TENON_TYPE_BF16:
        return intrinsic::nvvm_mma_m16n8k16_row_col_bf16;
      case TENON_TYPE_TF32:
        return intrinsic::nvvm_mma_m16n8k8_row_col_tf32;
      default:
        return intrinsic::nvvm_mma_m16n8k32_row_col_s8;
    }
  }

  llvm::IRBuilder<>& builder_;
  const Target& target_;
  Value* const lane_;
  int type_ = 0;
  int size_ = 0;  // Of a factor, in bytes.
};

void EmitCopyOp(llvm::IRBuilder<>& builder, const TenonInstruction& instruction,
                llvm::ArrayRef<Value*> operands) {
  if (instruction.opcode == TENON_OP_BATCH_COPIES) {
    Call(builder, intrinsic::nvvm_cp_async_commit_group, {});
  } else if (instruction.opcode == TENON_OP_AWAIT_COPIES) {
    Call(builder, intrinsic::nvvm_cp_async_wait_group, {builder.getInt32(instruction.immediate)});
  } else {
    if (instruction.lanes == 0) Refuse("a COPY_AHEAD has no lanes");
    const int size = kQuarterBytes / instruction.lanes;
    Call(builder, intrinsic::nvvm_cp_async_cg_shared_global_16_s,
         {ByteAddress(builder, operands[0], operands[1], size),
          ByteAddress(builder, operands[2], operands[3], size),
          builder.CreateSelect(operands[4], builder.getInt32(kQuarterBytes), builder.getInt32(0))});
  }
}

}  // namespace

Value* EmitMatrixOp(llvm::IRBuilder<>& builder, const Target& target, Value* thread,
                    const TenonInstruction& instruction, llvm::ArrayRef<Value*> operands) {
  if (instruction.opcode <= TENON_OP_AWAIT_COPIES) {
    if (!target.CopiesAhead()) Refuse(target.name() + " cannot copy ahead");
    EmitCopyOp(builder, instruction, operands);
    return nullptr;
  }
  Fragments fragments(builder, target, thread, instruction.immediate);
  switch (instruction.opcode) {
    case TENON_OP_MATRIX_LOAD_LEFT:
      return fragments.Load(/*is_left=*/true, operands[0], operands[1], StrideOf(operands[2]),
                            StrideOf(operands[3]));
    case TENON_OP_MATRIX_LOAD_RIGHT:
      return fragments.Load(/*is_left=*/false, operands[0], operands[1], StrideOf(operands[3]),
                            StrideOf(operands[2]));
    case TENON_OP_MATRIX_MULTIPLY:
      return fragments.Multiply(operands[0], operands[1], operands[2]);
    default:
      fragments.Store(operands[0], operands[1], StrideOf(operands[2]), operands[3]);
      return nullptr;
  }
}

}  // namespace tenon::plugin::cuda
