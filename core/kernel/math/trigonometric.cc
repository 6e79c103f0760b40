// Sine, cosine, tangent and their inverses.
#include <array>
#include <numbers>

#include "core/kernel/math/coefficients.h"
#include "core/kernel/math/float_ops.h"
#include "core/kernel/math/functions.h"
#include "core/kernel/math/partial_functions.h"

namespace tenon::math {
namespace {

using enum ElementType;

// Three numbers of the type that add up to pi / 2.
using Terms = std::array<double, 3>;
constexpr Terms kHalfPi32 = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
constexpr Terms kHalfPi64 = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

// quadrant * pi / 2 + rest, where `rest` is at most pi / 4 in size.
struct Angle {
  Reg quadrant;  // Only its two low bits count.
  Pair rest;
};

const Terms& HalfPi(Reg like) { return IsF32(like) ? kHalfPi32 : kHalfPi64; }

// Where three terms of pi / 2 stop being enough.
Reg IsHuge(Reg x) { return Ge(x, IsF32(x) ? 0x1p16 : 0x1p24); }

Angle ReduceModerate(Reg x, bool with_low_part) {
  const Terms& half_pi = HalfPi(x);
  const auto [n, quadrant] = RoundProduct(x, 2 / std::numbers::pi);
  const Reg exact = Fma(n, -half_pi[0], x);
  if (!with_low_part) {
    return {quadrant, {Fma(n, -half_pi[2], Fma(n, -half_pi[1], exact)), ConstantLike(x, 0)}};
  }
  const Pair second = ExactProduct(n, ConstantLike(x, -half_pi[1]));
  const Pair sum = ExactSum(exact, second.high);
  return {quadrant, ExactSumOfOrdered(sum.high, Fma(n, -half_pi[2], second.low) + sum.low)};
}

Reg HighWordOfProduct(Reg a, Reg b) {
  constexpr double kLowHalf = 0xffffffff;
  const Reg lower = (a >> 32) * (b & kLowHalf) + ((a & kLowHalf) * (b & kLowHalf) >> 32);
  const Reg upper = (a & kLowHalf) * (b >> 32) + (lower & kLowHalf);
  return (a >> 32) * (b >> 32) + (lower >> 32) + (upper >> 32);
}

// Three words of 2 / pi. Kernels have no constant memory, so selects stand in for a table.
std::array<Reg, 3> BitsOfTwoOverPi(Reg first_bit, size_t table_words) {
  Code& code = *first_bit.code;
  const auto word = [&](size_t offset) {
    Reg found = code.Bits(kU64, kTwoOverPi[offset]);
    for (size_t i = 1; i + 3 < table_words; ++i) {
      found = Select(Eq(first_bit >> 6, static_cast<double>(i)),
                     code.Bits(kU64, kTwoOverPi[i + offset]), found);
    }
    return found;
  };
  const Reg shift = first_bit & 63;
  std::array<Reg, 3> words;
  for (size_t i = 0; i < 3; ++i) words[i] = (word(i) << shift) | (word(i + 1) >> 1 >> (63 - shift));
  return words;
}

// Payne and Hanek's reduction of one finite number: its mantissa times those bits of 2 / pi that
// neither add whole turns nor are too small to matter.
Angle ReduceHuge(Reg x) {
  const Reg bits = BitsOf(Cast(x, kF64));
  const Reg mantissa = (bits & (0x1p52 - 1)) | 0x1p52;
  const Reg first_bit = (bits >> 52) - (1023 + 52 + 2 - 64);
  const auto words = BitsOfTwoOverPi(first_bit, IsF32(x) ? 6 : std::size(kTwoOverPi));

  // The product, with two bits before the point.
  const Reg partial = mantissa * words[1];
  const Reg low = IsF32(x) ? partial : partial + HighWordOfProduct(mantissa, words[2]);
  const Reg high =
      mantissa * words[0] + HighWordOfProduct(mantissa, words[1]) + Cast(Lt(low, partial), kU64);
  const Reg quadrant = Cast((high + 0x1p61) >> 62, BitsOf(x).type);

  // The signed fraction, in pieces that a double holds exactly.
  const auto piece = [](Reg integer, double unit) {
    return Cast(Bitcast(integer, kI64), kF64) * unit;
  };
  const Pair sum = ExactSum(piece(Bitcast(high << 2, kI64) >> 11, 0x1p-53),
                            piece(((high & 0x1ff) << 44) | (low >> 20), 0x1p-106));
  const Pair fraction = ExactSumOfOrdered(sum.high, sum.low + piece(low & 0xfffff, 0x1p-126));
  const Pair product = Product(
      fraction, {ConstantLike(sum.high, kHalfPi64[0]), ConstantLike(sum.high, kHalfPi64[1])});
  const Reg rest = Cast(product.high + product.low, x.type);
  return {quadrant, {rest, Cast(product.high - Cast(rest, kF64) + product.low, x.type)}};
}

Reg NeedsWholeTable(Reg x) { return IsHuge(x) & Lt(x, kInfinity); }

// For x >= 0. Huge lanes are redone one by one in a loop, which keeps the rare path's code small.
// The usual path stays outside of it, so that the sine and cosine of one angle share their work.
Reg OfAngle(Reg x, bool with_low_part, Reg (*function)(const Angle&)) {
  Code& code = *x.code;
  const Reg result = code.Variable(function(ReduceModerate(x, with_low_part)));
  code.If(AnyLane(IsHuge(x)), [&] {
    std::vector<int32_t> rotation(x.lanes);
    for (int lane = 0; lane < x.lanes; ++lane) rotation[lane] = (lane + 1) % x.lanes;
    const Reg inputs = code.Variable(x);
    code.For(code.Int(0), code.Int(x.lanes), 1, [&](Reg lane) {
      code.If(NeedsWholeTable(code.Lanes(code.Get(inputs), 0, 1)), [&] {
        const Reg redone = function(ReduceHuge(code.Lanes(code.Get(inputs), 0, 1)));
        const ElementType counter = IntegerType(BitWidth(x.type), /*is_signed=*/true);
        const Reg is_this = Eq(code.Ramp(counter, x.lanes), Cast(lane, counter));
        code.Set(result, Select(is_this, redone, code.Get(result)));
      });
      const Reg waiting = code.Get(inputs);
      code.Set(inputs, code.Shuffle(waiting, waiting, rotation));
    });
  });
  return code.Get(result);
}

Reg IsOdd(Reg quadrant) { return Ne(quadrant & 1, 0); }

// sin(quadrant * pi / 2 + r)
Reg SineInQuadrant(Reg quadrant, Reg r) {
  const Reg square = r * r;
  const Reg sine = Fma(Polynomial(square, kSin32, kSin64), square * r, r);
  const Reg cosine = Fma(Polynomial(square, kCos32, kCos64), square, ConstantLike(r, 1));
  return FlipSign(Select(IsOdd(quadrant), cosine, sine), (quadrant & 2) << (BitWidth(r.type) - 2));
}

Reg Sine(const Angle& angle) { return SineInQuadrant(angle.quadrant, angle.rest.high); }
Reg Cosine(const Angle& angle) { return SineInQuadrant(angle.quadrant + 1, angle.rest.high); }

Reg Tangent(const Angle& angle) {
  const auto [r, low] = angle.rest;
  const Reg square = r * r;
  const Reg sine =
      r + Fma(Polynomial(square, kSin32, kSin64), square * r, Fma(square * low, -0.5, low));
  const Reg cosine = 1 + Fma(Polynomial(square, kCos32, kCos64), square, Negate(r * low));
  const Reg is_odd = IsOdd(angle.quadrant);
  return Select(is_odd, Negate(cosine), sine) / Select(is_odd, sine, cosine);
}

Reg IsNearOne(Reg x) { return Gt(Abs(x), 0.5); }

// asin(|x|), or if that IsNearOne, half of what it lacks to pi / 2: asin(sqrt((1 - |x|) / 2)).
Pair ReducedArcsine(Reg x) {
  const Reg square = Select(IsNearOne(x), Fma(Abs(x), -0.5, ConstantLike(x, 0.5)), x * x);
  const Reg root = Sqrt(square);
  const Reg sine = Select(IsNearOne(x), root, Abs(x));
  const Reg series = Polynomial(square, kAsin32, kAsin64) * square;
  if (!IsF32(x)) return {sine, series * sine};
  // What the root lost in rounding keeps an f32 within 1 ULP.
  const Reg lost = Fma(Negate(root), root, square) / AtLeast(root + root, 0x1p-60);
  return {sine, Fma(series, sine, Select(IsNearOne(x), lost, 0))};
}

// quarters * pi / 2 + factor * angle, where the first term is 0 or the larger.
Reg TurnedBy(Reg quarters, Reg factor, Pair angle) {
  const Terms& half_pi = HalfPi(quarters);
  const Pair head = ExactSumOfOrdered(quarters * half_pi[0], factor * angle.high);
  return head.high + Fma(factor, angle.low, Fma(quarters, half_pi[1], head.low));
}

}  // namespace

Reg SinOfSmall(Reg x) { return Sine(ReduceModerate(x, /*with_low_part=*/false)); }
Reg CosOfSmall(Reg x) { return Cosine(ReduceModerate(x, /*with_low_part=*/false)); }

Reg Sin(Reg x) { return FlipSign(OfAngle(Abs(x), /*with_low_part=*/false, Sine), SignBit(x)); }
Reg Cos(Reg x) { return OfAngle(Abs(x), /*with_low_part=*/false, Cosine); }
Reg Tan(Reg x) { return FlipSign(OfAngle(Abs(x), /*with_low_part=*/true, Tangent), SignBit(x)); }

Reg Asin(Reg x) {
  const Reg quarters = Select(IsNearOne(x), ConstantLike(x, 1), 0);
  const Reg factor = Select(IsNearOne(x), ConstantLike(x, -2), 1);
  return FlipSign(TurnedBy(quarters, factor, ReducedArcsine(x)), SignBit(x));
}

Reg Acos(Reg x) {
  const Reg quarters = Select(IsNearOne(x), Select(Lt(x, 0), ConstantLike(x, 2), 0), 1);
  const Reg factor = FlipSign(Select(IsNearOne(x), ConstantLike(x, 2), -1), SignBit(x));
  return TurnedBy(quarters, factor, ReducedArcsine(x));
}

Reg Atan2(Reg y, Reg x) {
  const Reg height = Abs(y);
  const Reg width = Abs(x);
  const Reg is_steep = Gt(height, width);
  const Reg ratio = Select(is_steep, width, height) / Select(is_steep, height, width);
  // Two zeros, or two infinities, have no ratio.
  const Reg t = Select(Eq(height, width), Select(Eq(width, 0), width, 1), ratio);
  // The terms alternate, and near 1 they shrink slowly.
  using Coefficients = std::span<const double>;
  const Reg series =
      Polynomial(t * t, IsF32(t) ? Coefficients(kAtan32) : kAtan64, /*plain_terms=*/5);
  Reg angle = Fma(series * (t * t), t, t);
  angle = Select(is_steep, std::numbers::pi / 2 - angle, angle);
  angle = Select(HasSignBit(x), std::numbers::pi - angle, angle);
  return FlipSign(angle, SignBit(y));
}

}  // namespace tenon::math
