// The exponential, the logarithm, and the functions made of them.
#include <cmath>
#include <numbers>

#include "core/kernel/math/coefficients.h"
#include "core/kernel/math/float_ops.h"
#include "core/kernel/math/functions.h"
#include "core/kernel/math/partial_functions.h"

namespace tenon::math {
namespace {

Pair Ln2(Reg like) {
  constexpr double kHigh = std::numbers::ln2;
  const double low = IsF32(like) ? kHigh - static_cast<float>(kHigh) : 2.3190468138462996e-17;
  return {ConstantLike(like, kHigh), ConstantLike(like, low)};
}

// Beyond these, exp is zero or infinite.
double LeastExponent(Reg x) { return IsF32(x) ? -104 : -746; }
double GreatestExponent(Reg x) { return IsF32(x) ? 89 : 710; }

// x = n log(2) + r, where r = high + low is at most log(2) / 2 in size.
struct ReducedExponent {
  Reg low_bits;  // Of n + offset.
  Reg r;
  Pair exact_r;
};

ReducedExponent ReduceExponent(Reg x, int offset) {
  const auto [n, low_bits] = RoundProduct(x, std::numbers::log2e, offset);
  const Pair ln2 = Ln2(x);
  const Reg high = Fma(n, Negate(ln2.high), x);
  return {low_bits, Fma(n, Negate(ln2.low), high), {high, n * Negate(ln2.low)}};
}

Reg PowerOfTwo(Reg like, Reg biased_exponent) {
  return Bitcast(biased_exponent << MantissaBits(like), like.type);
}

// Multiplies by 2^n in two steps, so that results can be subnormal or infinite.
Reg Scale(Reg x, Reg n_plus_two_biases) {
  const Reg half = n_plus_two_biases >> 1;
  return x * PowerOfTwo(x, half) * PowerOfTwo(x, n_plus_two_biases - half);
}

Reg ExpOfReduced(Reg r) {
  const Reg one = ConstantLike(r, 1);
  return Fma(Fma(Polynomial(r, kExp32, kExp64), r, one), r, one);
}

Reg ExpBelowOverflow(Reg x) {
  const ReducedExponent reduced = ReduceExponent(AtLeast(x, LeastExponent(x)), 2 * ExponentBias(x));
  return Scale(ExpOfReduced(reduced.r), reduced.low_bits);
}

// (exp(x) - 1) * 2^power, where 2^power exp(x) is a normal number.
Reg ScaledExpm1(Reg x, int power) {
  const ReducedExponent reduced = ReduceExponent(x, ExponentBias(x) + power);
  const Reg r = reduced.r;
  const Reg scale = PowerOfTwo(x, reduced.low_bits);
  return Fma(Fma(Polynomial(r, kExp32, kExp64), r * r, r), scale, scale - std::ldexp(1.0, power));
}

// Precise enough to be exact where the result can be.
Reg ExpOfPair(Pair x) {
  const Reg clamped = AtLeast(AtMost(x.high, GreatestExponent(x.high)), LeastExponent(x.high));
  const ReducedExponent reduced = ReduceExponent(clamped, 2 * ExponentBias(clamped));
  const Pair r =
      ExactSum(reduced.exact_r.high, reduced.exact_r.low + Select(Eq(clamped, x.high), x.low, 0));
  const Pair head = ExactSumOfOrdered(ConstantLike(clamped, 1), r.high);
  const Reg tail =
      Fma(Polynomial(r.high, kExp64), r.high * r.high, Fma(r.low, head.high, head.low));
  return Scale(head.high + tail, reduced.low_bits);
}

// x = 2^k m, where m is between sqrt(1/2) and sqrt(2).
struct Decomposed {
  Reg minus_k;  // Negated so that multiplying by -log(2) gives the -0 that adds nothing.
  Reg m;
  Reg k_in_place;  // k, shifted to the exponent field.
};

Decomposed DecomposeNormal(Reg x) {
  const Reg rounded_up = BitsOf(x) + (BitsOf(x, 1) - BitsOf(x, std::numbers::sqrt2 / 2));
  const Reg k_in_place = (rounded_up & BitsOf(x, kInfinity)) - BitsOf(x, 1);
  const Reg shifted = Bitcast(rounded_up >> MantissaBits(x) | BitsOf(x, Shifter(x)), x.type);
  return {Shifter(x) + ExponentBias(x) - shifted, Bitcast(BitsOf(x) - k_in_place, x.type),
          k_in_place};
}

Decomposed Decompose(Reg x) {
  const Reg is_small = IsSubnormalOrLess(x);
  const Decomposed parts =
      DecomposeNormal(Select(is_small, x * std::ldexp(1.0, MantissaBits(x)), x));
  return {parts.minus_k + Select(is_small, ConstantLike(x, MantissaBits(x)), 0), parts.m};
}

// log(2^k (1 + f))
Reg LogOfParts(Reg minus_k, Reg f, Digits digits = Digits::kOfF64) {
  Reg log1p;
  if (IsF32(f)) {
    log1p = Fma(Polynomial(f, kLog32), f * f, f);
  } else {
    // 2 atanh(s), with its first term 2 s written as f - s f.
    const Reg s = f / (f + 2);
    log1p = Fma(s, Fma(Polynomial(s * s, digits, kShortAtanh32, kAtanh64), s * s, Negate(f)), f);
  }
  return Fma(minus_k, -std::numbers::ln2, log1p);
}

// `log` where x is positive and finite, and else the logarithm of x.
Reg WithSpecialLogs(Reg x, Reg log) {
  const Reg not_positive = Select(Eq(x, 0), ConstantLike(x, -kInfinity), kNan);
  return Select(Gt(x, 0), Select(Eq(x, kInfinity), x, log), not_positive);
}

// For an f64 that is not subnormal.
Reg ShortLog(Reg x) { return WithSpecialLogs(x, LogOfPositiveNormal(Digits::kOfF32, x)); }

// Good to about 64 bits, for a positive and finite f64.
Pair LongLog(Reg x) {
  const Decomposed parts = Decompose(x);
  const Reg f = parts.m - 1;
  const Pair divisor = ExactSumOfOrdered(ConstantLike(x, 2), f);
  const Reg quotient = f / divisor.high;
  const Reg remainder = Fma(Negate(quotient), divisor.low, Fma(Negate(quotient), divisor.high, f));
  const Pair s = {quotient, remainder / divisor.high};
  const Pair square = Product(s, s);

  const Pair series = ExactSumOfOrdered(ConstantLike(x, 2.0 / 3),
                                        square.high * Polynomial(square.high, kLongAtanh64));
  constexpr double kRestOfTwoThirds = 0x1p-53 / 3;
  const Pair tail = Product(Product(square, s), {series.high, series.low + kRestOfTwoThirds});
  const Pair log_m = SumOfOrdered({s.high * 2, s.low * 2}, tail);
  const Pair sum =
      SumOfOrdered(Product({Negate(parts.minus_k), ConstantLike(x, 0)}, Ln2(x)), log_m);
  return ExactSumOfOrdered(sum.high, sum.low);
}

// For x >= 0. The product y log(x) needs more bits than the result has.
Reg PowOfMagnitude(Reg x, Reg y) {
  if (IsF32(x)) {
    const Reg exponent = Cast(y, ElementType::kF64) * ShortLog(Cast(x, ElementType::kF64));
    const Reg clamped = AtLeast(AtMost(exponent, GreatestExponent(x)), LeastExponent(x));
    return Cast(ExpTo(Digits::kOfF32, clamped), x.type);
  }
  const Pair log = LongLog(x);
  return ExpOfPair(Product({WithSpecialLogs(x, log.high), log.low}, {y, ConstantLike(y, 0)}));
}

// erf(1 + t), up to where that rounds to 1.
Reg ErfPastOne(Reg t) {
  if (!IsF32(t)) return 1 - ExpBelowOverflow(Polynomial(t, kErfc64));
  const Reg root = Polynomial(t, kRootOfErfc32, /*plain_terms=*/2);
  return Fma(Negate(root), root, ConstantLike(t, 1));
}

struct Hyperbolic {
  Reg sinh;
  Reg cosh;
};

// Of an f64 from 0 to just past overflow, by the addition formulas for n log(2) + r.
Hyperbolic HyperbolicOfMagnitude(Reg x, Digits digits) {
  const bool is_short = digits == Digits::kOfF32;
  const ReducedExponent reduced = ReduceExponent(x, ExponentBias(x) - 1);
  // From here on 2^-n is too small to matter, and the rest of 2^n can wait until the end.
  constexpr double kMaxPower = 60;
  const Reg capped = is_short ? reduced.low_bits
                              : BitsOf(AtMost(Bitcast(reduced.low_bits, x.type),
                                              Shifter(x) + ExponentBias(x) - 1 + kMaxPower));
  const Reg up = PowerOfTwo(x, capped);
  const Reg down = Bitcast(BitsOf(x, 0.5) + BitsOf(x, 0.5) - BitsOf(up), x.type);
  const Reg r = is_short ? reduced.exact_r.high : reduced.r;
  const Reg square = r * r;
  const Reg sinh = Fma(Polynomial(square, digits, kSinh32, kSinh64), square * r, r);
  const Reg cosh_less_one = Polynomial(square, digits, kCosh32, kCosh64) * square;
  const auto combine = [&](Reg with_cosh, Reg with_sinh) {
    const Reg sum = Fma(with_sinh, sinh, with_cosh * cosh_less_one) + with_cosh;
    return is_short ? sum : sum * PowerOfTwo(x, reduced.low_bits - capped + ExponentBias(x));
  };
  return {combine(up - down, up + down), combine(up + down, up - down)};
}

Reg MagnitudeUpToOverflow(Reg x) { return AtMost(Abs(x), GreatestExponent(x) + 1); }

// Above this, x * x - 1 and x * x + 1 are x * x, and x + 1 is x.
constexpr double kHuge = 0x1p60;

// log(2 x) for a huge x, and else log1p(excess).
Reg Log1pUnlessHuge(Reg x, Reg excess) {
  const Reg is_huge = Gt(x, kHuge);
  return Log1p(Select(is_huge, x, excess)) + Select(is_huge, ConstantLike(x, std::numbers::ln2), 0);
}

// For an odd function that starts as x + c x^3, with a small c.
Reg OddFunction(Reg x, Reg (*of_magnitude)(Reg, Digits)) {
  const Reg value = FlipSign(ComputeInF64(Abs(x), of_magnitude), SignBit(x));
  return IsF32(x) ? Select(Lt(Abs(x), 0x1p-13), x, value) : value;
}

}  // namespace

Reg ExpTo(Digits digits, Reg x) {
  if (IsF32(x) || digits == Digits::kOfF64) return Exp(x);
  const ReducedExponent reduced = ReduceExponent(x, ExponentBias(x));
  const Reg r = reduced.exact_r.high;
  const Reg scale = PowerOfTwo(x, reduced.low_bits);
  return Fma(Polynomial(r, kShortExp32), r * scale, scale);
}

Reg LogOfPositiveNormal(Digits digits, Reg x) {
  const Decomposed parts = DecomposeNormal(x);
  return LogOfParts(parts.minus_k, parts.m - 1, digits);
}

Reg Exp(Reg x) { return ExpBelowOverflow(AtMost(x, GreatestExponent(x))); }

Reg Exp2(Reg x) {
  using std::numbers::log2e;
  const Reg clamped = AtLeast(AtMost(x, GreatestExponent(x) * log2e), LeastExponent(x) * log2e);
  const auto [n, low_bits] = RoundProduct(clamped, 1, 2 * ExponentBias(x));
  return Scale(ExpOfReduced((clamped - n) * std::numbers::ln2), low_bits);
}

Reg Expm1(Reg x) {
  // Halving keeps the last finite results from overflowing early, but would round a subnormal.
  const Reg half = ScaledExpm1(AtLeast(AtMost(x, GreatestExponent(x)), -40), -1);
  return Select(Lt(Abs(x), 0x1p-60), x, half + half);
}

Reg Logistic(Reg x) {
  const Reg small = ExpBelowOverflow(Bitcast(BitsOf(x) | BitsOf(x, -0.0), x.type));
  return Select(Lt(x, 0), small, 1) / (small + 1);
}

Reg Sinh(Reg x) {
  const auto sinh = [](Reg y, Digits digits) { return HyperbolicOfMagnitude(y, digits).sinh; };
  return FlipSign(ComputeInF64(MagnitudeUpToOverflow(x), sinh), SignBit(x));
}

Reg Cosh(Reg x) {
  const auto cosh = [](Reg y, Digits digits) { return HyperbolicOfMagnitude(y, digits).cosh; };
  return ComputeInF64(MagnitudeUpToOverflow(x), cosh);
}

Reg Tanh(Reg x) {
  const Reg magnitude = AtMost(Abs(x), 20);
  const Reg expm1 = ScaledExpm1(magnitude + magnitude, 0);
  return FlipSign(expm1 / (expm1 + 2), SignBit(x));
}

Reg Erf(Reg x) {
  const Reg magnitude = AtMost(Abs(x), IsF32(x) ? 4 : 6);
  const Reg near = Fma(Polynomial(magnitude * magnitude, kErf32, kErf64), magnitude, magnitude);
  return FlipSign(Select(Lt(magnitude, 1), near, ErfPastOne(magnitude - 1)), SignBit(x));
}

Reg Log(Reg x) {
  const Decomposed parts = Decompose(x);
  return WithSpecialLogs(x, LogOfParts(parts.minus_k, parts.m - 1));
}

Reg Log2(Reg x) {
  const Decomposed parts = Decompose(x);
  const Reg log_m = LogOfParts(ConstantLike(x, 0), parts.m - 1);
  return WithSpecialLogs(x, Fma(log_m, std::numbers::log2e, Negate(parts.minus_k)));
}

Reg Log1p(Reg x) {
  // f = x 2^-k - (1 - 2^-k) keeps the bits that 1 + x loses. 4 * 2^-k is always normal.
  const Decomposed parts = DecomposeNormal(x + 1);
  const Reg four_scales = Bitcast(BitsOf(x, 4) - parts.k_in_place, x.type);
  const Reg scaled = Bitcast(BitsOf(x) - parts.k_in_place, x.type);
  const Reg f = scaled - Fma(four_scales, -0.25, ConstantLike(x, 1));
  return WithSpecialLogs(x + 1, LogOfParts(parts.minus_k, f));
}

Reg Asinh(Reg x) {
  return OddFunction(x, [](Reg y, Digits digits) {
    const Reg root = Sqrt(Fma(y, y, ConstantLike(y, 1)));
    if (digits == Digits::kOfF32) return ShortLog(y + root);
    return Log1pUnlessHuge(y, y + y * y / (1 + root));
  });
}

Reg Acosh(Reg x) {
  const auto acosh = [](Reg y, Digits digits) {
    const Reg root = Sqrt(Fma(y, y, ConstantLike(y, -1)));
    return digits == Digits::kOfF32 ? ShortLog(y + root) : Log1pUnlessHuge(y, y - 1 + root);
  };
  return Select(Lt(x, 1), kNan, ComputeInF64(x, acosh));
}

Reg Atanh(Reg x) {
  return OddFunction(x, [](Reg y, Digits digits) {
    if (digits == Digits::kOfF32) return 0.5 * ShortLog((1 + y) / (1 - y));
    const Reg twice = y + y;
    const Reg ratio = twice / (1 - y);
    return 0.5 * Log1p(Select(Lt(twice, 1), Fma(ratio, y, twice), ratio));
  });
}

Reg Pow(Reg x, Reg y) {
  const Reg is_integer = Eq(Floor(y), y);
  const Reg is_odd = is_integer & Ne(Floor(y * 0.5), y * 0.5);
  const Reg is_one = Eq(y, 0) | Eq(x, 1) | (Eq(x, -1) & is_integer);
  const Reg is_undefined = Lt(x, 0) & Gt(x, -kInfinity) & Not(is_integer);
  const Reg magnitude = Select(is_one, 1, PowOfMagnitude(Abs(x), y));
  return Select(is_undefined, kNan, FlipSign(magnitude, Select(is_odd, SignBit(x), 0)));
}

Reg Cbrt(Reg x) {
  const Reg magnitude = Abs(x);
  const Reg is_small = IsSubnormalOrLess(magnitude);
  const Reg normal = Select(is_small, magnitude * 0x1p54, magnitude);
  // Dividing the top word by three divides the exponent, for a guess that is within 4%.
  const int low_bits = BitWidth(x.type) - 32;
  const double offset = std::ldexp(ExponentBias(x) * 2.0 / 3 - 0.034, MantissaBits(x) - low_bits);
  const Reg top_word = Cast(BitsOf(normal) >> low_bits, ElementType::kU32) / 3 + offset;
  Reg root = Bitcast(Cast(top_word, BitsOf(x).type) << low_bits, x.type);
  for (int newton_step = 0; newton_step < (IsF32(x) ? 3 : 4); ++newton_step) {
    root = Fma(normal / (root * root) - root, 1.0 / 3, root);
  }
  root = FlipSign(Select(is_small, root * 0x1p-18, root), SignBit(x));
  return Select(Gt(magnitude, 0) & Lt(magnitude, kInfinity), root, x);
}

}  // namespace tenon::math
