// Small operations on f32 and f64 registers, from which the math functions are built.
#pragma once

#include <functional>
#include <span>

#include "core/kernel/ir/reg_ops.h"

namespace tenon::math {

inline bool IsF32(Reg x) { return x.type == ElementType::kF32; }
inline int MantissaBits(Reg x) { return FormatOf(x.type).mantissa_bits; }
inline int ExponentBias(Reg x) { return FormatOf(x.type).bias; }

Reg BitsOf(Reg x);  // As an unsigned integer.
Reg BitsOf(Reg like, double value);
Reg SignBit(Reg x);  // In place, in the type of BitsOf.
Reg HasSignBit(Reg x);
Reg FlipSign(Reg x, Reg sign_bit);
Reg Negate(Reg x);
Reg Abs(Reg x);
inline Reg IsNan(Reg x) { return Ne(x, x); }
Reg IsSubnormalOrLess(Reg x);

// These keep a NaN.
inline Reg AtMost(Reg x, double limit) { return Min(limit, x); }
inline Reg AtLeast(Reg x, double limit) { return Max(limit, x); }

inline Reg Fma(Reg a, double b, Reg c) { return tenon::Fma(a, ConstantLike(a, b), c); }
inline Reg Select(Reg condition, double a, Reg b) {
  return tenon::Select(condition, ConstantLike(b, a), b);
}
inline Reg Select(Reg condition, Reg a, double b) {
  return tenon::Select(condition, a, ConstantLike(a, b));
}

Reg AnyLane(Reg mask);
// `usual`, but rare(inputs) in the lanes where `is_rare` is set. Vectors without any skip that.
Reg Unless(Reg is_rare, Reg usual, const Regs& inputs, const std::function<Reg(const Regs&)>& rare);

// What a result needs. An f64 with the digits of an f32 has range and precision to spare, so short
// polynomials and plain formulas leave it within 1 ULP once it is rounded.
enum class Digits : uint8_t { kOfF32, kOfF64 };
Reg ComputeInF64(Reg x, Reg (*function)(Reg, Digits));

// One long chain would leave the processor waiting, so the even and the odd powers have one each.
// They may cancel, so the lowest terms follow Horner's rule.
Reg Polynomial(Reg x, std::span<const double> coefficients, int plain_terms = 1);
Reg Polynomial(Reg x, Digits digits, std::span<const double> for_f32,
               std::span<const double> for_f64);
// With the coefficients for the type of `x`.
Reg Polynomial(Reg x, std::span<const double> for_f32, std::span<const double> for_f64);

// Floats of this size are one apart, so adding it rounds and leaves an integer in the low bits.
double Shifter(Reg like);

// The integer nearest to x * factor, which must be below a quarter of 2^MantissaBits.
struct NearestInteger {
  Reg value;
  Reg low_bits;  // An unsigned integer whose low bits are those of value + offset.
};
NearestInteger RoundProduct(Reg x, double factor, int offset = 0);

// An unevaluated sum, with twice the precision of its type.
struct Pair {
  Reg high;
  Reg low;
};
Pair ExactSum(Reg a, Reg b);
Pair ExactSumOfOrdered(Reg larger, Reg smaller);
Pair ExactProduct(Reg a, Reg b);
Pair SumOfOrdered(Pair larger, Pair smaller);
Pair Product(Pair a, Pair b);

}  // namespace tenon::math
