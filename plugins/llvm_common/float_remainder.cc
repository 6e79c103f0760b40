#include "llvm_common/float_remainder.h"

namespace tenon::plugin {
namespace {

using llvm::BasicBlock;
using llvm::Value;

// Works on a float's bits, held in 64.
class Remainder {
 public:
  Remainder(llvm::IRBuilder<>& builder, llvm::Type* type)
      : builder_(builder),
        type_(type),
        width_(type->getScalarSizeInBits()),
        fraction_bits_(type->getFPMantissaWidth() - 1) {}

  Value* Of(Value* x, Value* y) {
    const uint64_t exponent_ones = (uint64_t{1} << (width_ - 1 - fraction_bits_)) - 1;
    Value* infinity = Int(exponent_ones << fraction_bits_);
    Value* a = Magnitude(x);
    Value* b = Magnitude(y);
    Value* is_invalid =
        builder_.CreateOr({builder_.CreateICmpEQ(b, Int(0)), builder_.CreateICmpUGE(a, infinity),
                           builder_.CreateICmpUGT(b, infinity)});
    Value* trivial = builder_.CreateSelect(is_invalid, llvm::ConstantFP::getQNaN(type_), x);
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* divide = NewBlock();
    BasicBlock* after = NewBlock();
    builder_.CreateCondBr(builder_.CreateOr(is_invalid, builder_.CreateICmpULT(a, b)), after,
                          divide);

    builder_.SetInsertPoint(divide);
    Value* rest = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, Reduce(a, b), x);
    BasicBlock* divided = builder_.GetInsertBlock();
    builder_.CreateBr(after);

    builder_.SetInsertPoint(after);
    llvm::PHINode* result = builder_.CreatePHI(type_, 2);
    result->addIncoming(trivial, before);
    result->addIncoming(rest, divided);
    return result;
  }

 private:
  // The magnitude is `digits` times 2 to the `scale` times the least subnormal.
  struct Parts {
    Value* digits;
    Value* scale;
  };

  Value* Int(uint64_t value) { return builder_.getInt64(value); }
  BasicBlock* NewBlock() {
    return BasicBlock::Create(builder_.getContext(), "", builder_.GetInsertBlock()->getParent());
  }

  Value* Magnitude(Value* number) {
    Value* bits = builder_.CreateBitCast(number, builder_.getIntNTy(width_));
    return builder_.CreateAnd(builder_.CreateZExt(bits, builder_.getInt64Ty()),
                              (uint64_t{1} << (width_ - 1)) - 1);
  }

  Parts Split(Value* magnitude) {
    Value* exponent = builder_.CreateBinaryIntrinsic(
        llvm::Intrinsic::umax, builder_.CreateLShr(magnitude, fraction_bits_), Int(1));
    Value* scale = builder_.CreateSub(exponent, Int(1));
    return {builder_.CreateSub(magnitude, builder_.CreateShl(scale, fraction_bits_)), scale};
  }

  // 2 to the `scale` times the least subnormal.
  Value* Unit(Value* scale) {
    Value* normal =
        builder_.CreateShl(builder_.CreateSub(scale, Int(fraction_bits_ - 1)), fraction_bits_);
    Value* bits = builder_.CreateSelect(builder_.CreateICmpULT(scale, Int(fraction_bits_)),
                                        builder_.CreateShl(Int(1), scale), normal);
    return builder_.CreateBitCast(builder_.CreateTrunc(bits, builder_.getIntNTy(width_)), type_);
  }

  // Long division of finite magnitudes, a >= b > 0, by as many bits a step as fit above the digits.
  Value* Reduce(Value* a, Value* b) {
    const Parts dividend = Split(a);
    const Parts divisor = Split(b);
    Value* distance = builder_.CreateSub(dividend.scale, divisor.scale);
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* loop = NewBlock();
    BasicBlock* after = NewBlock();
    builder_.CreateBr(loop);

    builder_.SetInsertPoint(loop);
    llvm::PHINode* digits = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    llvm::PHINode* bits_left = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    Value* step =
        builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, bits_left, Int(63 - fraction_bits_));
    Value* rest = builder_.CreateURem(builder_.CreateShl(digits, step), divisor.digits);
    Value* next_left = builder_.CreateSub(bits_left, step);
    digits->addIncoming(dividend.digits, before);
    digits->addIncoming(rest, loop);
    bits_left->addIncoming(distance, before);
    bits_left->addIncoming(next_left, loop);
    builder_.CreateCondBr(builder_.CreateICmpEQ(next_left, Int(0)), after, loop);

    builder_.SetInsertPoint(after);
    return builder_.CreateFMul(builder_.CreateUIToFP(rest, type_), Unit(divisor.scale));
  }

  llvm::IRBuilder<>& builder_;
  llvm::Type* type_;
  unsigned width_;
  unsigned fraction_bits_;
};

}  // namespace

Value* FloatRemainder(llvm::IRBuilder<>& builder, Value* x, Value* y) {
  Remainder remainder(builder, x->getType()->getScalarType());
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (!vector) return remainder.Of(x, y);
  Value* result = llvm::PoisonValue::get(x->getType());
  for (unsigned lane = 0; lane < vector->getNumElements(); ++lane) {
    Value* dividend = builder.CreateExtractElement(x, lane);
    Value* divisor = builder.CreateExtractElement(y, lane);
    result = builder.CreateInsertElement(result, remainder.Of(dividend, divisor), lane);
  }
  return result;
}

}  // namespace tenon::plugin
