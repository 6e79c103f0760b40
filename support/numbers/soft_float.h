// IEEE 754 arithmetic from integer operations, for what a device lacks or only approximates. Core
// emits it in place of f64, and a plugin may in place of single instructions.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "c_api/tenon_kernel.h"

namespace tenon {

// A float is given and returned as its bits: an f32 as a U32, and an f64 as a U64.
//
// A Value stands for the result of an instruction, and has a TenonType `type`. Beside it must be
// the binary operators, Min, Max, Eq, Ne, Lt and Select, whose last operand may be the bits of a
// constant; Not, Negate, Cast and Bitcast; and these:
//   Like(a, x)        x, or if that is a constant, one of a's type
//   LeadingZeros(a)   as an I32
//   NativeSqrt(a), NativeRound(a)   of an f32; the root and division may be a few ULP off
//   RepeatUntilZero(state, count, step)   takes `step` from one such pair to the next, at least
//                                         once, and returns the last state
template <typename Value>
class SoftFloat {
 public:
  // An opcode from ADD to ROUND, or a comparison.
  static Value Apply(TenonOpcode opcode, std::span<const Value> x) {
    switch (opcode) {
      case TENON_OP_ADD:
        return Add(x[0], x[1]);
      case TENON_OP_SUB:
        return Subtract(x[0], x[1]);
      case TENON_OP_MUL:
        return Multiply(x[0], x[1]);
      case TENON_OP_DIV:
        return Divide(x[0], x[1]);
      case TENON_OP_REM:
        return Remainder(x[0], x[1]);
      case TENON_OP_MIN:
        return Select(Less(x[0], x[1]), x[0], x[1]);
      case TENON_OP_MAX:
        return Select(Less(x[1], x[0]), x[0], x[1]);
      case TENON_OP_FMA:
        return Fma(x[0], x[1], x[2]);
      case TENON_OP_SQRT:
        return Sqrt(x[0]);
      case TENON_OP_FLOOR:
        return Floor(x[0]);
      case TENON_OP_ROUND:
        return Round(x[0]);
      case TENON_OP_EQ:
        return Equal(x[0], x[1]);
      case TENON_OP_NE:
        return Not(Equal(x[0], x[1]));
      case TENON_OP_LT:
        return Less(x[0], x[1]);
      default:
        return LessOrEqual(x[0], x[1]);
    }
  }

  // To the float whose bits have type `to`.
  static Value Resize(Value a, TenonType to) {
    const Format format(to);
    const Value magnitude =
        Replace(Pack(UnpackAt(a, 62), format), IsInfinite(a), format.infinity());
    return WithSign(Replace(magnitude, IsNan(a), format.nan()), IsNegative(a));
  }

  // From an I64 or U64 to an f64.
  static Value FromInteger(Value integer) {
    const Value is_negative = Lt(integer, 0);
    const Value digits = Bitcast(Replace(integer, is_negative, Negate(integer)), TENON_TYPE_U64);
    const Value exponent = Cast(Like(digits, 0), TENON_TYPE_I32);
    return WithSign(Pack({digits, exponent}, Format(TENON_TYPE_U64)), is_negative);
  }

  // To an I64, or the same bits of a U64.
  static Value ToInteger(Value a) {
    const Scaled x = UnpackAt(a, 63);
    const Value whole = Select(Exceeds(x.exponent, -64), x.digits >> (Negate(x.exponent) & 63), 0);
    return AsSigned(Replace(whole, IsNegative(a), Negate(whole)));
  }

 private:
  // The bits of a quotient or root that one f32 estimate settles, with room for its error.
  static constexpr int kBitsPerEstimate = 14;

  static int WidthOf(TenonType type) {
    return type == TENON_TYPE_U32 || type == TENON_TYPE_I32 ? 32 : 64;
  }

  struct Format {
    explicit Format(TenonType bits_type)
        : type(bits_type),
          width(WidthOf(type)),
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

  static Value Exceeds(Value a, auto b) { return Lt(Like(a, b), a); }

  static Value Sign(Value a) { return a & Format(a.type).sign(); }
  static Value Magnitude(Value a) { return a & (Format(a.type).sign() - 1); }
  static Value IsNegative(Value a) { return Ne(Sign(a), 0); }
  static Value IsZero(Value a) { return Eq(Magnitude(a), 0); }
  static Value IsInfinite(Value a) { return Eq(Magnitude(a), Format(a.type).infinity()); }
  static Value IsNan(Value a) { return Exceeds(Magnitude(a), Format(a.type).infinity()); }
  static Value AsSigned(Value a) {
    return Bitcast(a, WidthOf(a.type) == 32 ? TENON_TYPE_I32 : TENON_TYPE_I64);
  }

  static Value Replace(Value a, Value condition, auto other) {
    return Select(condition, Like(a, other), a);
  }

  static Value WithSign(Value magnitude, Value is_negative) {
    return Replace(magnitude, is_negative, magnitude | Format(magnitude.type).sign());
  }

  // A magnitude: unsigned `digits` times 2 to the I32 `exponent`. Where digits have been lost, the
  // last that remains is set, and there are two more than the result will keep.
  struct Scaled {
    Value digits;
    Value exponent;
  };

  // Unless `a` is zero, the leading digit is where a normal number's would be.
  static Scaled Unpack(Value a) {
    const Format format(a.type);
    const Value magnitude = Magnitude(a);
    const Value field = Max(magnitude >> format.fraction_bits, 1);
    const Value shift = Max(LeadingZeros(magnitude) - (format.width - 1 - format.fraction_bits), 0);
    return {(magnitude - ((field - 1) << format.fraction_bits)) << shift,
            Cast(field, TENON_TYPE_I32) - shift - (format.bias + format.fraction_bits)};
  }

  static Value MarkIf(Value digits, Value has_lost_some) {
    return digits | Cast(has_lost_some, digits.type);
  }

  static Value DropDigits(Value digits, Value count) {
    const Value shift = Min(count, WidthOf(digits.type) - 1);
    const Value kept = digits >> shift;
    return MarkIf(kept, Ne(kept << shift, digits));
  }

  // Rounds to nearest even. The digits' type is at least as wide as the format.
  static Value Pack(const Scaled& x, const Format& format) {
    const int top = WidthOf(x.digits.type) - 1;
    const int spare = top - format.fraction_bits;
    const Value zeros = LeadingZeros(x.digits | 1);
    const Value field = x.exponent - zeros + (top + format.bias);
    const Value digits = DropDigits(x.digits << zeros, Max(Negate(field) + 1, 0));
    const Value kept = digits >> spare;
    const uint64_t half = uint64_t{1} << (spare - 1);
    const Value rounded =
        kept + Cast(Exceeds((digits & (2 * half - 1)) + (kept & 1), half), kept.type);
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

  static Wide Choose(Value condition, const Wide& a, const Wide& b) {
    return {Select(condition, a.high, b.high), Select(condition, a.low, b.low)};
  }

  // Of two integers below 2^63.
  static Wide WideProduct(Value a, Value b) {
    const Value a_low = a & UINT32_MAX;
    const Value b_low = b & UINT32_MAX;
    const Value lows = a_low * b_low;
    const Value middle = (a >> 32) * b_low + a_low * (b >> 32) + (lows >> 32);
    return {(a >> 32) * (b >> 32) + (middle >> 32), middle << 32 | (lows & UINT32_MAX)};
  }

  static Wide WideSum(const Wide& a, const Wide& b) {
    const Value low = a.low + b.low;
    return {a.high + b.high + Cast(Lt(low, a.low), low.type), low};
  }

  static Wide NegatedIf(Value condition, const Wide& a) {
    return Choose(condition, {Not(a.high) + Cast(Eq(a.low, 0), a.low.type), Negate(a.low)}, a);
  }

  static Wide DropDigits(const Wide& a, Value count) {
    const Value shift = count & 63;
    const Wide near = {a.high >> shift, DropDigits(a.low, shift) | a.high << 1 << (shift ^ 63)};
    const Value far = MarkIf(DropDigits(a.high, Max(count - 64, 0)), Ne(a.low, 0));
    return Choose(Lt(count, 64), near, {Like(far, 0), far});
  }

  // Of an integer below 2^127.
  static Scaled Narrowed(const Wide& a, Value exponent) {
    const Value excess = Negate(LeadingZeros(a.high)) + 64;
    return {DropDigits(a.low, excess) | a.high << 1 << (excess ^ 63), exponent + excess};
  }

  // As a U64 whose leading digit is bit `top`. The exponent of zero is below all others.
  static Scaled UnpackAt(Value a, int top) {
    constexpr int kFarBelow = -(1 << 16);
    const Scaled x = Unpack(a);
    const int shift = top - Format(a.type).fraction_bits;
    return {Cast(x.digits, TENON_TYPE_U64) << shift,
            Replace(x.exponent - shift, IsZero(a), kFarBelow)};
  }

  static Value ToF32(Value integer) { return Cast(AsSigned(integer), TENON_TYPE_F32); }

  static Value TimesPowerOfTwo(Value f32, int power) {
    return f32 * Format(TENON_TYPE_U32).PowerOfTwo(power);
  }

  static Value NearestInteger(Value f32, TenonType type) {
    return Cast(Cast(NativeRound(f32), TENON_TYPE_I32), type);
  }

  // The floor of an exact result, given an integer within 1 of it and the sign of what that leaves.
  static Value Settle(Value estimate, Value rest) {
    return MarkIf(estimate - Cast(Lt(AsSigned(rest), 0), estimate.type), Ne(rest, 0));
  }

  // Adds `bias(unit)` to the magnitude and clears its fraction. `small` is the result below 1.
  template <typename Bias>
  static Value ToWhole(Value a, Value small_becomes_one, const Bias& bias) {
    const Format format(a.type);
    const Value magnitude = Magnitude(a);
    const Value one = Like(a, format.PowerOfTwo(0));
    const Value power =
        Min((Max(magnitude, one) - one) >> format.fraction_bits, format.fraction_bits);
    const Value unit = Like(a, uint64_t{1} << format.fraction_bits) >> power;
    const Value whole = Replace((magnitude + bias(unit)) & Negate(unit), Eq(unit, 1), magnitude);
    return Sign(a) | Replace(whole, Lt(magnitude, one), Select(small_becomes_one, one, 0));
  }

  // Signed integers in the order of the floats.
  static Value Rank(Value a) { return AsSigned(Replace(a, IsNegative(a), Negate(Magnitude(a)))); }

  static Value AreOrdered(Value a, Value b) { return Not(IsNan(a) | IsNan(b)); }

  static Value Add(Value a, Value b) { return Fma(a, Like(a, Format(a.type).PowerOfTwo(0)), b); }

  static Value Subtract(Value a, Value b) { return Add(a, b ^ Format(b.type).sign()); }

  static Value Multiply(Value a, Value b) { return Fma(a, b, Like(a, Format(a.type).sign())); }

  // Both terms end in 20 zeros, so one loses digits only if it is too small to cancel the other.
  static Value Fma(Value a, Value b, Value c) {
    const Format format(a.type);
    const Scaled x = UnpackAt(a, 62);
    const Scaled y = UnpackAt(b, 62);
    const Scaled z = UnpackAt(c, 61);
    const Wide product = WideProduct(x.digits, y.digits);
    const Wide addend = {z.digits, Like(z.digits, 0)};
    const Value product_exponent = x.exponent + y.exponent;
    const Value addend_exponent = z.exponent - 64;
    const Value exponent = Max(product_exponent, addend_exponent);
    const Value product_leads = Exceeds(product_exponent, addend_exponent);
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
  static Value Divide(Value a, Value b) {
    const Format format(a.type);
    const Scaled x = Unpack(a);
    const Scaled y = Unpack(b);
    const Value divisor = ToF32(Max(y.digits, 1));
    Value quotient = Like(a, 0);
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

  static Value Remainder(Value a, Value b) {
    const Format format(a.type);
    const Scaled x = Unpack(a);
    const Scaled y = Unpack(b);
    const Value divisor = Cast(Max(y.digits, 1), TENON_TYPE_U64);
    const Value rest =
        RepeatUntilZero(Cast(x.digits, TENON_TYPE_U64), Max(x.exponent - y.exponent, 0),
                        [&](Value digits, Value distance) {
                          const Value step = Min(distance, 63 - format.fraction_bits);
                          return std::pair((digits << step) % divisor, distance - step);
                        });
    const Value result =
        Select(Lt(Magnitude(a), Magnitude(b)), a, Sign(a) | Pack({rest, y.exponent}, format));
    return Replace(result, IsInfinite(a) | IsZero(b) | IsNan(a) | IsNan(b), format.nan());
  }

  // Each step of Newton's method adds bits to an integer root. The rest is small, so its terms may
  // wrap.
  static Value Sqrt(Value a) {
    const Format format(a.type);
    const Scaled x = Unpack(a);
    // The number is square / 2^point, which lies in [1, 4), times an even power of two.
    const int point = format.fraction_bits;
    const Value power = x.exponent + point;
    const Value square = Max(x.digits, 1) << (power & 1);
    const Value estimate = NativeSqrt(TimesPowerOfTwo(ToF32(square), -point));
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
    const Value result = Replace(magnitude, Exceeds(a, format.infinity()), format.nan());
    return Replace(result, IsZero(a) | Eq(a, format.infinity()), a);
  }

  static Value Floor(Value a) {
    const Value is_below_zero = IsNegative(a) & Not(IsZero(a));
    return ToWhole(a, is_below_zero,
                   [&](Value unit) { return Select(is_below_zero, unit - 1, 0); });
  }

  // The bias of an exponent is odd, so the bit above the fraction of 1.5 is set, as it should be.
  static Value Round(Value a) {
    return ToWhole(a, Exceeds(Magnitude(a), Format(a.type).PowerOfTwo(-1)),
                   [&](Value unit) { return (unit >> 1) - Cast(Eq(a & unit, 0), a.type); });
  }

  static Value Equal(Value a, Value b) { return Eq(Rank(a), Rank(b)) & AreOrdered(a, b); }

  static Value Less(Value a, Value b) { return Lt(Rank(a), Rank(b)) & AreOrdered(a, b); }

  static Value LessOrEqual(Value a, Value b) { return Le(Rank(a), Rank(b)) & AreOrdered(a, b); }
};

}  // namespace tenon
