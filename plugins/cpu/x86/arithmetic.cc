// What is done alike for integers in any register: multiplying and dividing by constants.
#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

bool Commutes(int opcode, int type) {
  if (opcode == TENON_OP_MIN || opcode == TENON_OP_MAX) return !IsFloat(type);
  return opcode == TENON_OP_ADD || opcode == TENON_OP_MUL ||
         (opcode >= TENON_OP_AND && opcode <= TENON_OP_XOR);
}

Value ApplyWith(Builder& builder, int opcode, const Value& a, uint64_t number) {
  return Apply(builder, opcode, a, builder.ConstantLike(a, number));
}

// Granlund and Montgomery's method, on all the bits of a register or lane.
Value UnsignedQuotient(Builder& builder, const Value& x, uint64_t divisor) {
  if (std::has_single_bit(divisor))
    return ApplyWith(builder, TENON_OP_SHR, x, std::countr_zero(divisor));
  const int bits = 8 * SizeOf(x.type);
  const int log = std::bit_width(divisor);
  const auto high_product = [&](__uint128_t factor) {
    return (x.is_integer_register() ? HighProductOfScalars : HighProductOfVectors)(
        builder, x, builder.ConstantLike(x, static_cast<uint64_t>(factor)));
  };
  const __uint128_t power = __uint128_t{1} << (bits + log - 1);
  if (divisor - power % divisor <= uint64_t{1} << (log - 1))
    return ApplyWith(builder, TENON_OP_SHR, high_product(power / divisor + 1), log - 1);
  // The factor needs a bit more than there is.
  const Value high = high_product((((__uint128_t{1} << log) - divisor) << bits) / divisor + 1);
  const Value rest = ApplyWith(builder, TENON_OP_SHR, Apply(builder, TENON_OP_SUB, x, high), 1);
  return ApplyWith(builder, TENON_OP_SHR, Apply(builder, TENON_OP_ADD, rest, high), log - 1);
}

Value Retyped(Value value, int type) {
  value.type = type;
  value.constant.reset();
  return value;
}

// By a positive constant. A signed number is divided without its sign.
Value Quotient(Builder& builder, const Value& x, uint64_t divisor) {
  const bool is_wide = x.lane_bytes != 4;
  const int unsigned_type = is_wide ? TENON_TYPE_U64 : TENON_TYPE_U32;
  if (!IsSigned(x.type))
    return Retyped(UnsignedQuotient(builder, Retyped(x, unsigned_type), divisor), x.type);
  const Value sign =
      Retyped(ApplyWith(builder, TENON_OP_SHR, x, 8 * SizeOf(x.type) - 1), unsigned_type);
  const auto flip = [&](const Value& value) {
    return Apply(builder, TENON_OP_SUB, Apply(builder, TENON_OP_XOR, value, sign), sign);
  };
  return Retyped(flip(UnsignedQuotient(builder, flip(Retyped(x, unsigned_type)), divisor)), x.type);
}

}  // namespace

Value Apply(Builder& builder, int opcode, const Value& a, const Value& b) {
  if (a.type == TENON_TYPE_BOOL) return ApplyToBooleans(builder, opcode, a, b);
  if (a.constant && !b.constant && Commutes(opcode, a.type)) return Apply(builder, opcode, b, a);
  if (!IsFloat(a.type) && static_cast<int64_t>(b.constant.value_or(0)) > 0) {
    const uint64_t number = *b.constant;
    if (opcode == TENON_OP_MUL && std::has_single_bit(number))
      return ApplyWith(builder, TENON_OP_SHL, a, std::countr_zero(number));
    if (opcode == TENON_OP_REM && std::has_single_bit(number) && !IsSigned(a.type))
      return ApplyWith(builder, TENON_OP_AND, a, number - 1);
    if (opcode == TENON_OP_DIV) return Quotient(builder, a, number);
    if (opcode == TENON_OP_REM)
      return Apply(builder, TENON_OP_SUB, a,
                   Apply(builder, TENON_OP_MUL, Quotient(builder, a, number), b));
  }
  return a.is_integer_register() ? ApplyToScalars(builder, opcode, a, b)
                                 : ApplyToVectors(builder, opcode, a, b);
}

}  // namespace tenon::plugin::cpu::x86
