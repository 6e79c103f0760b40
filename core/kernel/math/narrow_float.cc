#include "core/kernel/math/narrow_float.h"

#include <cmath>

#include "core/kernel/math/float_ops.h"

namespace tenon::math {
namespace {

using enum ElementType;
using Specials = FloatFormat::Specials;

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr uint32_t kF32QuietBit = 1 << 22;
constexpr uint32_t kLeastScaleBits = 1 << 22;  // 2^-127 as an f32: the least f8E8M0FNU.

// Facts about the bits of a narrow type.
struct NarrowFormat : FloatFormat {
  explicit NarrowFormat(ElementType type) : FloatFormat(FormatOf(type)) {}

  int magnitude_bits = exponent_bits + mantissa_bits;
  int dropped_bits = kF32MantissaBits - mantissa_bits;
  uint32_t sign = 1U << magnitude_bits;
  uint32_t infinity = sign - (1U << mantissa_bits);  // If it has one.
  uint32_t largest = specials == Specials::kIeee         ? infinity - 1
                     : specials == Specials::kNanAllOnes ? sign - 2
                                                         : sign - 1;
  uint32_t rebias = static_cast<uint32_t>(kF32Bias - bias) << kF32MantissaBits;
  double least_normal = std::ldexp(1.0, 1 - bias);
  double least_subnormal = std::ldexp(least_normal, -mantissa_bits);
  // Whether it is an f32 without the low bits, as bf16 is.
  bool is_truncated_f32 = bias == kF32Bias && has_sign;
};

// Clears the low bits, rounding to nearest even. A carry moves on into the exponent.
Reg RoundOffBits(Reg bits, int count) {
  const uint64_t unit = uint64_t{1} << count;
  const Reg half_or_less = bits.code->Bits(bits.type, unit / 2 - 1) + ((bits >> count) & 1);
  return (bits + half_or_less) & bits.code->Bits(bits.type, -unit);
}

// The two functions below round to odd: an inexact result has its last bit set, so that rounding
// it again to at least two bits fewer gives what one rounding would have.

Reg IntegerToOddF64(Reg value) {
  if (BitWidth(value.type) < 64) return Cast(value, kF64);
  const Reg sticky = (value | ((value & 0x7ff) + 0x7ff)) & -0x800;
  const Reg is_exact = Lt(Abs(Cast(value, kF64)), 0x1p53);
  return Cast(Select(is_exact, value, sticky), kF64);
}

Reg ToOddF32(Reg value) {
  if (IsF32(value) || BitWidth(value.type) <= 16) return Cast(value, kF32);
  const Reg wide = IsFloat(value.type) ? value : IntegerToOddF64(value);
  const Reg nearest = Cast(wide, kF32);
  const Reg back = Cast(nearest, kF64);
  const Reg truncated = BitsOf(nearest) - Cast(Gt(Abs(back), Abs(wide)), kU32);
  return Bitcast(truncated | Cast(Ne(back, wide), kU32), kF32);
}

// f8E8M0FNU holds powers of two, and rounds ties up.
Reg RoundToScale(Reg x) {
  const Reg rounded = Bitcast((BitsOf(x) + kF32QuietBit) & BitsOf(x, kInfinity), kF32);
  const Reg scale = Select(Lt(x, 0x1.8p-127), 0x1p-127, rounded);
  return Select(Gt(x, 0) & Lt(x, 0x1.8p127), scale, kNan);
}

Reg RoundToTruncatedF32(Reg x, const NarrowFormat& layout) {
  const Reg nan = (BitsOf(x) | kF32QuietBit) & -(1 << layout.dropped_bits);
  return Bitcast(Select(IsNan(x), nan, RoundOffBits(BitsOf(x), layout.dropped_bits)), kF32);
}

Reg RoundToSmallRange(Reg x, ElementType type) {
  const NarrowFormat layout(type);
  const double largest = DecodeFloat(type, layout.largest);
  const Reg magnitude = AtMost(Abs(x), layout.specials == Specials::kNone ? largest : 2 * largest);
  // Floats near `shifter` are as far apart as the narrow type's are near `magnitude`.
  const Reg binade = Bitcast(BitsOf(magnitude) & BitsOf(x, kInfinity), kF32);
  const Reg shifter = Max(binade, layout.least_normal) * std::ldexp(1.0, layout.dropped_bits);
  const Reg rounded = (magnitude + shifter) - shifter;
  const Reg overflows = Gt(rounded, largest);
  switch (layout.specials) {
    case Specials::kIeee:
      return FlipSign(Select(overflows, kInfinity, rounded), SignBit(x));
    case Specials::kNanAllOnes:
      if (!layout.has_sign) return Select(overflows | Lt(x, 0), kNan, rounded);
      return FlipSign(Select(overflows, kNan, rounded), SignBit(x));
    case Specials::kNanNegativeZero:
      return Select(Le(rounded, largest), FlipSign(rounded, SignBit(x)) + 0, kNan);
    case Specials::kNone:
      break;
  }
  return FlipSign(Select(IsNan(x), -0.0, rounded), SignBit(x));
}

}  // namespace

Reg DecodeNarrow(Reg bits, ElementType type) {
  if (type == kTF32) return Bitcast(bits, kF32);
  const NarrowFormat layout(type);
  if (layout.is_truncated_f32) return Bitcast(bits << layout.dropped_bits, kF32);
  const Reg magnitude = Bitcast(bits & (layout.sign - 1), kI32);
  const Reg in_place = magnitude << layout.dropped_bits;
  const Reg is_special = Gt(magnitude, layout.largest);
  if (!layout.has_zero()) {
    return Select(is_special, kNan, Bitcast(Max(in_place, kLeastScaleBits), kF32));
  }
  Reg value = Select(Lt(magnitude, 1 << layout.mantissa_bits),
                     Cast(magnitude, kF32) * layout.least_subnormal,
                     Bitcast(in_place + layout.rebias, kF32));
  if (layout.specials == Specials::kIeee) {
    value = Select(is_special, Bitcast(Bitcast(in_place, kU32) | BitsOf(value, kInfinity), kF32),
                   value);
  } else if (layout.specials == Specials::kNanAllOnes) {
    value = Select(is_special, kNan, value);
  }
  if (!layout.has_sign) return value;
  value = FlipSign(value, (bits & layout.sign) << (31 - layout.magnitude_bits));
  if (layout.specials != Specials::kNanNegativeZero) return value;
  return Select(Eq(bits, layout.sign), kNan, value);
}

Reg EncodeNarrow(Reg value, ElementType type) {
  if (type == kTF32) return BitsOf(value);
  const NarrowFormat layout(type);
  if (layout.is_truncated_f32) return BitsOf(value) >> layout.dropped_bits;
  const Reg magnitude = Abs(value);
  const Reg normal = (BitsOf(magnitude) - layout.rebias) >> layout.dropped_bits;
  if (!layout.has_zero()) return Min(normal, layout.sign - 1);
  const Reg subnormal = Bitcast(Cast(magnitude * (1 / layout.least_subnormal), kI32), kU32);
  Reg bits = Select(Lt(magnitude, layout.least_normal), subnormal, normal);
  if (layout.specials == Specials::kIeee) {
    const Reg special = (normal & (layout.sign - 1)) | layout.infinity;
    bits = Select(Lt(magnitude, kInfinity), bits, special);
  } else {
    bits = Min(bits, layout.largest + 1);  // The NaN.
  }
  return layout.has_sign ? bits | (SignBit(value) >> (31 - layout.magnitude_bits)) : bits;
}

Reg RoundToNarrow(Reg value, ElementType type) {
  const Reg x = ToOddF32(value);
  const NarrowFormat layout(type);
  if (!layout.has_zero()) return RoundToScale(x);
  return layout.is_truncated_f32 ? RoundToTruncatedF32(x, layout) : RoundToSmallRange(x, type);
}

Reg ReducePrecision(Reg bits, const FloatFormat& format, int64_t exponent_bits,
                    int64_t mantissa_bits) {
  const auto with_exponent = [&](uint64_t biased) {
    return bits.code->Bits(bits.type, biased << format.mantissa_bits);
  };
  const Reg sign = bits & with_exponent(uint64_t{1} << format.exponent_bits);
  const Reg infinity = with_exponent((uint64_t{1} << format.exponent_bits) - 1);
  const Reg magnitude = bits ^ sign;
  Reg reduced = magnitude;
  if (mantissa_bits < format.mantissa_bits) {
    reduced = RoundOffBits(reduced, format.mantissa_bits - static_cast<int>(mantissa_bits));
  }
  if (exponent_bits < format.exponent_bits) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    reduced = Select(Ge(reduced, with_exponent(format.bias + bias + 1)), infinity, reduced);
    reduced = Select(Lt(reduced, with_exponent(format.bias - bias + 1)), 0, reduced);
  }
  // A format with no mantissa has no NaN.
  return Select(Gt(magnitude, infinity), mantissa_bits == 0 ? infinity : bits, reduced | sign);
}

}  // namespace tenon::math
