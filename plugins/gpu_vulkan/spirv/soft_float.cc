#include "gpu_vulkan/spirv/soft_float.h"

#include <spirv/unified1/GLSL.std.450.h>

#include "gpu_vulkan/spirv/value_ops.h"

namespace tenon::plugin::vulkan::soft {
namespace {

// The bits of a quotient or root that one f32 estimate settles, with room for its error.
constexpr int kBitsPerEstimate = 14;

struct Format {
  explicit Format(TenonType bits_type)
      : type(bits_type),
        width(BitWidth(type)),
        fraction_bits(width == 32 ? 23 : 52),
        bias(width == 32 ? 127 : 1023) {}

  uint64_t sign() const { return uint64_t{1} << (width - 1); }
  uint64_t PowerOfTwo(int power) const {
    return static_cast<uint64_t>(bias + power) << fraction_bits;
  }
  uint64_t infinity() const { return PowerOfTwo(bias + 1); }
  uint64_t nan() const { return infinity() | uint64_t{1} << (fraction_bits - 1); }

  TenonType type;
  int width;
  int fraction_bits;
  int bias;
};

Value Sign(Value a) { return a & Format(a.type).sign(); }
Value Magnitude(Value a) { return a & (Format(a.type).sign() - 1); }
Value IsNegative(Value a) { return Ne(Sign(a), 0); }
Value IsZero(Value a) { return Eq(Magnitude(a), 0); }
Value IsInfinite(Value a) { return Eq(Magnitude(a), Format(a.type).infinity()); }
Value IsNan(Value a) { return Gt(Magnitude(a), Format(a.type).infinity()); }
Value AsSigned(Value a) {
  return Bitcast(a, BitWidth(a.type) == 32 ? TENON_TYPE_I32 : TENON_TYPE_I64);
}

Value Replace(Value a, Value condition, Operand other) {
  return Select(condition, other.Like(a), a);
}

Value WithSign(Value magnitude, Value is_negative) {
  return Replace(magnitude, is_negative, magnitude | Format(magnitude.type).sign());
}

// A magnitude: unsigned `digits` times 2 to the I32 `exponent`. Where digits have been lost, the
// last that remains is set, and there are two more than the result will keep.
struct Scaled {
  Value digits;
  Value exponent;
};

// Unless `a` is zero, the leading digit is where a normal number's would be.
Scaled Unpack(Value a) {
  const Format format(a.type);
  const Value magnitude = Magnitude(a);
  const Value field = Max(magnitude >> format.fraction_bits, 1);
  const Value shift = Max(LeadingZeros(magnitude) - (format.width - 1 - format.fraction_bits), 0);
  return {(magnitude - ((field - 1) << format.fraction_bits)) << shift,
          Cast(field, TENON_TYPE_I32) - shift - (format.bias + format.fraction_bits)};
}

Value MarkIf(Value digits, Value has_lost_some) {
  return digits | Cast(has_lost_some, digits.type);
}

Value DropDigits(Value digits, Value count) {
  const Value shift = Min(count, BitWidth(digits.type) - 1);
  const Value kept = digits >> shift;
  return MarkIf(kept, Ne(kept << shift, digits));
}

// Rounds to nearest even. The digits' type is at least as wide as the format.
Value Pack(const Scaled& x, const Format& format) {
  const int top = BitWidth(x.digits.type) - 1;
  const int spare = top - format.fraction_bits;
  const Value zeros = LeadingZeros(x.digits | 1);
  const Value field = x.exponent - zeros + (top + format.bias);
  const Value digits = DropDigits(x.digits << zeros, Max(Negate(field) + 1, 0));
  const Value kept = digits >> spare;
  const uint64_t half = uint64_t{1} << (spare - 1);
  const Value rounded = kept + Cast(Gt((digits & (2 * half - 1)) + (kept & 1), half), kept.type);
  // The leading digit, and any carry out of it, add to the exponent's field.
  const Value base = Cast(Min(Max(field - 1, 0), 2 * format.bias), format.type);
  const Value bits = (base << format.fraction_bits) + Cast(rounded, format.type);
  return Select(Ne(x.digits, 0), Min(bits, format.infinity()), 0);
}

// An integer of 128 bits, as two U64s.
struct Wide {
  Value high;
  Value low;
};

Wide Choose(Value condition, const Wide& a, const Wide& b) {
  return {Select(condition, a.high, b.high), Select(condition, a.low, b.low)};
}

// Of two integers below 2^63.
Wide WideProduct(Value a, Value b) {
  const Value a_low = a & UINT32_MAX;
  const Value b_low = b & UINT32_MAX;
  const Value lows = a_low * b_low;
  const Value middle = (a >> 32) * b_low + a_low * (b >> 32) + (lows >> 32);
  return {(a >> 32) * (b >> 32) + (middle >> 32), middle << 32 | (lows & UINT32_MAX)};
}

Wide WideSum(const Wide& a, const Wide& b) {
  const Value low = a.low + b.low;
  return {a.high + b.high + Cast(Lt(low, a.low), low.type), low};
}

Wide NegatedIf(Value condition, const Wide& a) {
  return Choose(condition, {Not(a.high) + Cast(Eq(a.low, 0), a.low.type), Negate(a.low)}, a);
}

Wide DropDigits(const Wide& a, Value count) {
  const Value shift = count & 63;
  const Wide near = {a.high >> shift, DropDigits(a.low, shift) | a.high << 1 << (shift ^ 63)};
  const Value far = MarkIf(DropDigits(a.high, Max(count - 64, 0)), Ne(a.low, 0));
  return Choose(Lt(count, 64), near, {Operand(0).Like(far), far});
}

// Of an integer below 2^127.
Scaled Narrowed(const Wide& a, Value exponent) {
  const Value excess = Negate(LeadingZeros(a.high)) + 64;
  return {DropDigits(a.low, excess) | a.high << 1 << (excess ^ 63), exponent + excess};
}

// As a U64 whose leading digit is bit `top`. The exponent of zero is below all others.
Scaled UnpackAt(Value a, int top) {
  constexpr int kFarBelow = -(1 << 16);
  const Scaled x = Unpack(a);
  const int shift = top - Format(a.type).fraction_bits;
  return {Cast(x.digits, TENON_TYPE_U64) << shift,
          Replace(x.exponent - shift, IsZero(a), kFarBelow)};
}

Value ToF32(Value integer) { return Cast(AsSigned(integer), TENON_TYPE_F32); }

Value TimesPowerOfTwo(Value f32, int power) {
  return f32 * Format(TENON_TYPE_U32).PowerOfTwo(power);
}

Value NearestInteger(Value f32, TenonType type) {
  const Value rounded = f32.builder->Extended(GLSLstd450RoundEven, f32.type, {f32.id});
  return Cast(Cast(rounded, TENON_TYPE_I32), type);
}

// The floor of an exact result, given an integer within 1 of it and the sign of what that leaves.
Value Settle(Value estimate, Value rest) {
  return MarkIf(estimate - Cast(Lt(AsSigned(rest), 0), estimate.type), Ne(rest, 0));
}

// Adds `bias(unit)` to the magnitude and clears its fraction. `small` is the result below 1.
template <typename Bias>
Value ToWhole(Value a, Value small_becomes_one, const Bias& bias) {
  const Format format(a.type);
  const Value magnitude = Magnitude(a);
  const Value one = Operand(format.PowerOfTwo(0)).Like(a);
  const Value power =
      Min((Max(magnitude, one) - one) >> format.fraction_bits, format.fraction_bits);
  const Value unit = Operand(uint64_t{1} << format.fraction_bits).Like(a) >> power;
  const Value whole = Replace((magnitude + bias(unit)) & Negate(unit), Eq(unit, 1), magnitude);
  return Sign(a) | Replace(whole, Lt(magnitude, one), Select(small_becomes_one, one, 0));
}

// Signed integers in the order of the floats.
Value Rank(Value a) { return AsSigned(Replace(a, IsNegative(a), Negate(Magnitude(a)))); }

Value AreOrdered(Value a, Value b) { return Not(IsNan(a) | IsNan(b)); }

}  // namespace

Value Add(Value a, Value b) { return Fma(a, Operand(Format(a.type).PowerOfTwo(0)).Like(a), b); }

Value Subtract(Value a, Value b) { return Add(a, b ^ Format(b.type).sign()); }

Value Multiply(Value a, Value b) { return Fma(a, b, Operand(Format(a.type).sign()).Like(a)); }

// Both terms end in 20 zeros, so one loses digits only if it is too small to cancel the other.
Value Fma(Value a, Value b, Value c) {
  const Format format(a.type);
  const Scaled x = UnpackAt(a, 62);
  const Scaled y = UnpackAt(b, 62);
  const Scaled z = UnpackAt(c, 61);
  const Wide product = WideProduct(x.digits, y.digits);
  const Wide addend = {z.digits, Operand(0).Like(z.digits)};
  const Value product_exponent = x.exponent + y.exponent;
  const Value addend_exponent = z.exponent - 64;
  const Value exponent = Max(product_exponent, addend_exponent);
  const Value product_leads = Gt(product_exponent, addend_exponent);
  const Wide trailing = DropDigits(Choose(product_leads, addend, product),
                                   exponent - Min(product_exponent, addend_exponent));
  const Value opposes = IsNegative(a ^ b ^ c);
  const Wide sum = WideSum(Choose(product_leads, product, addend), NegatedIf(opposes, trailing));
  const Value is_overtaken = Lt(AsSigned(sum.high), 0);
  const Value magnitude = Pack(Narrowed(NegatedIf(is_overtaken, sum), exponent), format);
  const Value cancels = opposes & Eq(sum.high | sum.low, 0);
  // Lavapipe gets the sign of a select wrong where both sides are constants, as in a * a - 1.
  const Value leader_is_negative = IsNegative(c) ^ (product_leads & opposes);
  Value result = WithSign(magnitude, (leader_is_negative ^ is_overtaken) & Not(cancels));

  const Value product_is_infinite = IsInfinite(a) | IsInfinite(b);
  result = Replace(result, IsInfinite(c), c);
  result = Replace(result, product_is_infinite, Sign(a ^ b) | format.infinity());
  const Value is_invalid =
      product_is_infinite & (IsZero(a) | IsZero(b) | (IsInfinite(c) & opposes));
  return Replace(result, is_invalid | IsNan(a) | IsNan(b) | IsNan(c), format.nan());
}

// Long division with signed digits. The rest is small, so its terms may wrap.
Value Divide(Value a, Value b) {
  const Format format(a.type);
  const Scaled x = Unpack(a);
  const Scaled y = Unpack(b);
  const Value divisor = ToF32(Max(y.digits, 1));
  Value quotient = Operand(0).Like(a);
  Value rest = x.digits;
  int bits = 0;
  for (; bits < format.fraction_bits + 4; bits += kBitsPerEstimate) {
    const Value digit =
        NearestInteger(TimesPowerOfTwo(ToF32(rest), kBitsPerEstimate) / divisor, a.type);
    quotient = (quotient << kBitsPerEstimate) + digit;
    rest = (rest << kBitsPerEstimate) - digit * y.digits;
  }
  Value magnitude = Pack({Settle(quotient, rest), x.exponent - y.exponent - bits}, format);
  magnitude = Replace(magnitude, IsInfinite(b), 0);
  magnitude = Replace(magnitude, IsInfinite(a) | IsZero(b), format.infinity());
  const Value is_invalid = (IsZero(a) & IsZero(b)) | (IsInfinite(a) & IsInfinite(b));
  return Replace(Sign(a ^ b) | magnitude, is_invalid | IsNan(a) | IsNan(b), format.nan());
}

Value Remainder(Value a, Value b) {
  SpirvBuilder& builder = *a.builder;
  const Format format(a.type);
  const Scaled x = Unpack(a);
  const Scaled y = Unpack(b);
  const Value divisor = Cast(Max(y.digits, 1), TENON_TYPE_U64);
  const Variable rest = builder.NewVariable(Cast(x.digits, TENON_TYPE_U64));
  const Variable distance = builder.NewVariable(Max(x.exponent - y.exponent, 0));
  builder.BeginLoop();
  const Value step = Min(distance.Get(), 63 - format.fraction_bits);
  rest.Set((rest.Get() << step) % divisor);
  distance.Set(distance.Get() - step);
  builder.BreakIf(Eq(distance.Get(), 0));
  builder.End();
  const Value result =
      Select(Lt(Magnitude(a), Magnitude(b)), a, Sign(a) | Pack({rest.Get(), y.exponent}, format));
  return Replace(result, IsInfinite(a) | IsZero(b) | IsNan(a) | IsNan(b), format.nan());
}

// Each step of Newton's method adds bits to an integer root. The rest is small, so its terms may
// wrap.
Value Sqrt(Value a) {
  const Format format(a.type);
  const Scaled x = Unpack(a);
  // The number is square / 2^point, which lies in [1, 4), times an even power of two.
  const int point = format.fraction_bits;
  const Value power = x.exponent + point;
  const Value square = Max(x.digits, 1) << (power & 1);
  const Value estimate = a.builder->Extended(GLSLstd450Sqrt, TENON_TYPE_F32,
                                             {TimesPowerOfTwo(ToF32(square), -point).id});
  int bits = kBitsPerEstimate;
  Value root = NearestInteger(TimesPowerOfTwo(estimate, bits), a.type);
  const auto rest = [&] {
    const int shift = 2 * bits - point;
    if (shift >= format.width) return Negate(root * root);
    return (shift < 0 ? square >> -shift : square << shift) - root * root;
  };
  while (bits < format.fraction_bits + 3) {
    const Value step = TimesPowerOfTwo(ToF32(rest()), kBitsPerEstimate - 1) / ToF32(root);
    root = (root << kBitsPerEstimate) + NearestInteger(step, a.type);
    bits += kBitsPerEstimate;
  }
  const Value magnitude = Pack({Settle(root, rest()), (power >> 1) - bits}, format);
  const Value result = Replace(magnitude, Gt(a, format.infinity()), format.nan());
  return Replace(result, IsZero(a) | Eq(a, format.infinity()), a);
}

Value Floor(Value a) {
  const Value is_below_zero = IsNegative(a) & Not(IsZero(a));
  return ToWhole(a, is_below_zero, [&](Value unit) { return Select(is_below_zero, unit - 1, 0); });
}

// The bias of an exponent is odd, so the bit above the fraction of 1.5 is set, as it should be.
Value Round(Value a) {
  return ToWhole(a, Gt(Magnitude(a), Format(a.type).PowerOfTwo(-1)),
                 [&](Value unit) { return (unit >> 1) - Cast(Eq(a & unit, 0), a.type); });
}

Value Equal(Value a, Value b) { return Eq(Rank(a), Rank(b)) & AreOrdered(a, b); }

Value Less(Value a, Value b) { return Lt(Rank(a), Rank(b)) & AreOrdered(a, b); }

Value LessOrEqual(Value a, Value b) { return Le(Rank(a), Rank(b)) & AreOrdered(a, b); }

Value Resize(Value a, TenonType to) {
  const Format format(to);
  const Value magnitude = Replace(Pack(UnpackAt(a, 62), format), IsInfinite(a), format.infinity());
  return WithSign(Replace(magnitude, IsNan(a), format.nan()), IsNegative(a));
}

Value FromInteger(Value integer, TenonType to) {
  const Value is_negative = Lt(integer, 0);
  const Value digits = Cast(BitsOf(Replace(integer, is_negative, Negate(integer))), TENON_TYPE_U64);
  return WithSign(Pack({digits, integer.builder->Constant(TENON_TYPE_I32, 0)}, Format(to)),
                  is_negative);
}

Value ToInteger(Value a) {
  const Scaled x = UnpackAt(a, 63);
  const Value whole = Select(Gt(x.exponent, -64), x.digits >> (Negate(x.exponent) & 63), 0);
  return AsSigned(Replace(whole, IsNegative(a), Negate(whole)));
}

}  // namespace tenon::plugin::vulkan::soft
