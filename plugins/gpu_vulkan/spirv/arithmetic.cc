#include "gpu_vulkan/spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include "common/failure.h"
#include "gpu_vulkan/spirv/value_ops.h"
#include "numbers/soft_float.h"

namespace tenon::plugin::vulkan {
namespace {

[[noreturn]] void RejectOpcode(TenonOpcode opcode) {
  throw Failure(TENON_UNIMPLEMENTED, "a GPU has no opcode " + std::to_string(opcode));
}

bool IsNarrow(TenonType type) { return type != TENON_TYPE_BOOL && BitWidth(type) < 32; }

TenonType Holder(TenonType type) {
  if (!IsNarrow(type)) return type;
  return IsSigned(type) ? TENON_TYPE_I32 : TENON_TYPE_U32;
}

// Wraps an integer to the type that it holds.
Value Wrap(Value x, TenonType type) {
  if (!IsNarrow(type)) return x;
  const int unused = 32 - BitWidth(type);
  return IsSigned(type) ? x << unused >> unused : CleanBits(x, type);
}

Value Native(TenonOpcode opcode, const Values& x) {
  const auto extended = [&](GLSLstd450 instruction) {
    Words operands;
    for (const Value operand : x) operands.push_back(operand.id);
    return x[0].builder->Extended(instruction, x[0].type, operands);
  };
  switch (opcode) {
    case TENON_OP_ADD:
      return x[0] + x[1];
    case TENON_OP_SUB:
      return x[0] - x[1];
    case TENON_OP_MUL:
      return x[0] * x[1];
    case TENON_OP_DIV:
      return x[0] / x[1];
    case TENON_OP_REM:
      return x[0] % x[1];
    case TENON_OP_MIN:
      return Min(x[0], x[1]);
    case TENON_OP_MAX:
      return Max(x[0], x[1]);
    case TENON_OP_FMA:
      return extended(GLSLstd450Fma);
    case TENON_OP_SQRT:
      return NativeSqrt(x[0]);
    case TENON_OP_FLOOR:
      return extended(GLSLstd450Floor);
    case TENON_OP_ROUND:
      return NativeRound(x[0]);
    case TENON_OP_AND:
      return x[0] & x[1];
    case TENON_OP_OR:
      return x[0] | x[1];
    case TENON_OP_XOR:
      return x[0] ^ x[1];
    case TENON_OP_SHL:
      return x[0] << x[1];
    case TENON_OP_SHR:
      return x[0] >> x[1];
    case TENON_OP_EQ:
      return Eq(x[0], x[1]);
    case TENON_OP_NE:
      return Ne(x[0], x[1]);
    case TENON_OP_LT:
      return Lt(x[0], x[1]);
    case TENON_OP_LE:
      return Le(x[0], x[1]);
    default:
      RejectOpcode(opcode);
  }
}

// Of a sum that is inexact, the neighbour whose last bit is set. Rounding that to at least two
// bits fewer gives what rounding the exact sum would.
Value SumRoundedToOdd(Value a, Value b) {
  const Value sum = a + b;
  const Value from_b = sum - a;
  const Value error = (a - (sum - from_b)) + (b - from_b);
  const Value bits = BitsOf(sum);
  const Value truncated = bits - ((bits ^ BitsOf(error)) >> 63);
  // The error is NaN if the sum is not finite.
  return Select(Lt(error, 0) | Gt(error, 0), Bitcast(truncated | 1, sum.type), sum);
}

// The product of two f32s is exact in an f64.
Value FmaInF64(const Values& x) {
  const auto wide = [&](int i) { return Cast(x[i], TENON_TYPE_F64); };
  return Cast(SumRoundedToOdd(wide(0) * wide(1), wide(2)), TENON_TYPE_F32);
}

}  // namespace

Value CleanBits(Value x, TenonType type) {
  return IsNarrow(type) ? BitsOf(x) & ((1 << BitWidth(type)) - 1) : BitsOf(x);
}

Value Arithmetic::FromBits(Value bits, TenonType type) const {
  return Wrap(Bitcast(bits, Holder(type)), type);
}

Value Arithmetic::Constant(SpirvBuilder& builder, TenonType type, uint64_t bits) const {
  const int unused = 64 - BitWidth(type);
  const uint64_t top = bits << unused;
  return builder.Constant(Holder(type),
                          IsSigned(type) ? static_cast<int64_t>(top) >> unused : top >> unused);
}

Value Arithmetic::OnFloats(TenonOpcode opcode, const Values& x) const {
  const TenonType type = x[0].type;
  const bool is_unfused = opcode == TENON_OP_FMA && !target_.has(kFusedFma);
  if (is_unfused && type == TENON_TYPE_F32 && target_.has(kF64)) return FmaInF64(x);
  const bool is_approximate =
      (opcode == TENON_OP_DIV || opcode == TENON_OP_SQRT) && !target_.has(kExactDivision);
  // Vulkan's remainder is inexact, and lavapipe rounds an f64's ties toward zero.
  const bool is_wrong =
      opcode == TENON_OP_REM || (opcode == TENON_OP_ROUND && type == TENON_TYPE_F64);
  if (!is_unfused && !is_approximate && !is_wrong) return Native(opcode, x);
  Values bits;
  for (const Value operand : x) bits.push_back(BitsOf(operand));
  return Bitcast(SoftFloat<Value>::Apply(opcode, bits), type);
}

Value Arithmetic::Apply(TenonOpcode opcode, TenonType from, TenonType to, const Values& x) const {
  switch (opcode) {
    case TENON_OP_SELECT:
      return Select(x[0], x[1], x[2]);
    case TENON_OP_CONVERT:
      return from == to ? x[0] : Wrap(Cast(x[0], Holder(to)), to);
    case TENON_OP_BITCAST:
      return FromBits(x[0], to);
    case TENON_OP_CLZ:
      return Cast(LeadingZeros(CleanBits(x[0], from)) - (BitWidth(x[0].type) - BitWidth(from)),
                  Holder(to));
    case TENON_OP_POPCOUNT:
      return Cast(OneBits(CleanBits(x[0], from)), Holder(to));
    default:
      return IsFloat(from) ? OnFloats(opcode, x) : Wrap(Native(opcode, x), to);
  }
}

}  // namespace tenon::plugin::vulkan
