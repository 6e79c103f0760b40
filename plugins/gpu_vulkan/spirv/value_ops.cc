#include "gpu_vulkan/spirv/value_ops.h"

#include <spirv/unified1/GLSL.std.450.h>

namespace tenon::plugin::vulkan {
namespace {

spv::Op OpFor(TenonType type, spv::Op if_unsigned, spv::Op if_signed, spv::Op if_float) {
  if (IsFloat(type)) return if_float;
  return IsSigned(type) ? if_signed : if_unsigned;
}

Value Binary(spv::Op op, Value a, Operand b) {
  return a.builder->Emit(op, a.type, {a.id, b.Like(a).id});
}

Value Bitwise(spv::Op if_integer, spv::Op if_bool, Value a, Operand b) {
  return Binary(a.type == TENON_TYPE_BOOL ? if_bool : if_integer, a, b);
}

Value Compare(spv::Op if_unsigned, spv::Op if_signed, spv::Op if_float, Value a, Operand b) {
  // Mesa 22 gets the order of a constant and a widened I32 wrong, but only as signed integers.
  if (a.type == TENON_TYPE_I64 && if_signed != if_unsigned) {
    return Compare(if_unsigned, if_signed, if_float, BitsOf(a) ^ INT64_MIN,
                   BitsOf(b.Like(a)) ^ INT64_MIN);
  }
  return a.builder->Emit(OpFor(a.type, if_unsigned, if_signed, if_float), TENON_TYPE_BOOL,
                         {a.id, b.Like(a).id});
}

}  // namespace

Value operator+(Value a, Operand b) {
  return Binary(IsFloat(a.type) ? spv::OpFAdd : spv::OpIAdd, a, b);
}

Value operator-(Value a, Operand b) {
  return Binary(IsFloat(a.type) ? spv::OpFSub : spv::OpISub, a, b);
}

Value operator*(Value a, Operand b) {
  return Binary(IsFloat(a.type) ? spv::OpFMul : spv::OpIMul, a, b);
}

Value operator/(Value a, Operand b) {
  return Binary(OpFor(a.type, spv::OpUDiv, spv::OpSDiv, spv::OpFDiv), a, b);
}

// Vulkan leaves OpSRem undefined for negative operands.
Value operator%(Value a, Operand b) {
  return IsSigned(a.type) ? a - a / b * b : Binary(spv::OpUMod, a, b);
}

Value operator&(Value a, Operand b) { return Bitwise(spv::OpBitwiseAnd, spv::OpLogicalAnd, a, b); }

Value operator|(Value a, Operand b) { return Bitwise(spv::OpBitwiseOr, spv::OpLogicalOr, a, b); }

Value operator^(Value a, Operand b) {
  return Bitwise(spv::OpBitwiseXor, spv::OpLogicalNotEqual, a, b);
}

Value operator<<(Value a, Operand amount) { return Binary(spv::OpShiftLeftLogical, a, amount); }

Value operator>>(Value a, Operand amount) {
  return Binary(IsSigned(a.type) ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical, a,
                amount);
}

Value Not(Value a) {
  return a.builder->Emit(a.type == TENON_TYPE_BOOL ? spv::OpLogicalNot : spv::OpNot, a.type,
                         {a.id});
}

Value Negate(Value integer) {
  return integer.builder->Emit(spv::OpSNegate, integer.type, {integer.id});
}

Value Eq(Value a, Operand b) {
  return Compare(spv::OpIEqual, spv::OpIEqual, spv::OpFOrdEqual, a, b);
}

Value Ne(Value a, Operand b) {
  return Compare(spv::OpINotEqual, spv::OpINotEqual, spv::OpFUnordNotEqual, a, b);
}

Value Lt(Value a, Operand b) {
  return Compare(spv::OpULessThan, spv::OpSLessThan, spv::OpFOrdLessThan, a, b);
}

Value Le(Value a, Operand b) {
  return Compare(spv::OpULessThanEqual, spv::OpSLessThanEqual, spv::OpFOrdLessThanEqual, a, b);
}

Value Select(Value condition, Value a, Operand b) {
  return a.builder->Emit(spv::OpSelect, a.type, {condition.id, a.id, b.Like(a).id});
}

// Vulkan counts bits in 32 only.
Value LeadingZeros(Value integer) {
  if (BitWidth(integer.type) == 64) {
    const Value high = HighWord(integer);
    const Value is_small = Eq(high, 0);
    const Value zeros = LeadingZeros(Select(is_small, LowWord(integer), high));
    return Select(is_small, zeros + 32, zeros);
  }
  return Negate(integer.builder->Extended(GLSLstd450FindUMsb, TENON_TYPE_I32, {integer.id})) + 31;
}

Value OneBits(Value integer) {
  if (BitWidth(integer.type) == 64) return OneBits(LowWord(integer)) + OneBits(HighWord(integer));
  return integer.builder->Emit(spv::OpBitCount, TENON_TYPE_I32, {integer.id});
}

Value NativeSqrt(Value a) { return a.builder->Extended(GLSLstd450Sqrt, a.type, {a.id}); }

Value NativeRound(Value a) { return a.builder->Extended(GLSLstd450RoundEven, a.type, {a.id}); }

Value Cast(Value a, TenonType type) {
  SpirvBuilder& builder = *a.builder;
  if (a.type == TENON_TYPE_BOOL) {
    return Cast(Select(a, builder.Constant(TENON_TYPE_U32, 1), 0), type);
  }
  if (IsFloat(a.type) == IsFloat(type) && BitWidth(a.type) == BitWidth(type))
    return Bitcast(a, type);
  const spv::Op from_float = IsSigned(type) ? spv::OpConvertFToS : spv::OpConvertFToU;
  const spv::Op op = IsFloat(type)
                         ? OpFor(a.type, spv::OpConvertUToF, spv::OpConvertSToF, spv::OpFConvert)
                         : OpFor(a.type, spv::OpUConvert, spv::OpSConvert, from_float);
  return builder.Emit(op, type, {a.id});
}

Value Bitcast(Value a, TenonType type) {
  if (IsFloat(a.type) == IsFloat(type)) return {a.builder, a.id, type};
  return a.builder->Emit(spv::OpBitcast, type, {a.id});
}

Value LowWord(Value a) { return Cast(BitsOf(a), TENON_TYPE_U32); }

Value HighWord(Value a) { return LowWord(BitsOf(a) >> 32); }

Value JoinWords(Value low, Value high) {
  return Cast(BitsOf(low), TENON_TYPE_U64) | Cast(BitsOf(high), TENON_TYPE_U64) << 32;
}

}  // namespace tenon::plugin::vulkan
