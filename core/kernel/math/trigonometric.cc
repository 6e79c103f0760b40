// Sine, cosine, tangent and arctangent.
#include <array>
#include <numbers>

#include "core/kernel/math/coefficients.h"
#include "core/kernel/math/float_ops.h"
#include "core/kernel/math/functions.h"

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

// Where three terms of pi / 2 stop being enough.
Reg IsHuge(Reg x) { return Ge(x, IsF32(x) ? 0x1p16 : 0x1p24); }

Angle ReduceModerate(Reg x, bool with_low_part) {
  const Terms& half_pi = IsF32(x) ? kHalfPi32 : kHalfPi64;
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

Reg AnyLane(Reg mask) {
  Code& code = *mask.code;
  if (mask.lanes == 1) return mask;
  Reg any = Select(mask, code.Int(-1, kI32), 0);
  while (any.lanes > 1) {
    const int half = (any.lanes + 1) / 2;
    any = code.Lanes(any, 0, half) | code.Lanes(any, any.lanes - half, half);
  }
  return Ne(any, 0);
}

// For x >= 0. Huge lanes are redone one by one in a loop, which keeps the rare path's code small.
Angle Reduce(Reg x, bool with_low_part) {
  Code& code = *x.code;
  const Angle moderate = ReduceModerate(x, with_low_part);
  const Regs parts = {moderate.quadrant, moderate.rest.high,
                      code.Widen(moderate.rest.low, x.lanes)};
  Regs variables;
  for (const Reg part : parts) variables.push_back(code.Variable(part));
  code.If(AnyLane(IsHuge(x)), [&] {
    std::vector<int32_t> rotation(x.lanes);
    for (int lane = 0; lane < x.lanes; ++lane) rotation[lane] = (lane + 1) % x.lanes;
    const Reg inputs = code.Variable(x);
    code.For(code.Int(0), code.Int(x.lanes), 1, [&](Reg lane) {
      code.If(NeedsWholeTable(code.Lanes(code.Get(inputs), 0, 1)), [&] {
        const Angle angle = ReduceHuge(code.Lanes(code.Get(inputs), 0, 1));
        const ElementType counter = IntegerType(BitWidth(x.type), /*is_signed=*/true);
        const Reg is_this = Eq(code.Ramp(counter, x.lanes), Cast(lane, counter));
        const Regs redone = {angle.quadrant, angle.rest.high, angle.rest.low};
        for (size_t i = 0; i < redone.size(); ++i) {
          code.Set(variables[i], Select(is_this, redone[i], code.Get(variables[i])));
        }
      });
      const Reg waiting = code.Get(inputs);
      code.Set(inputs, code.Shuffle(waiting, waiting, rotation));
    });
  });
  return {code.Get(variables[0]), {code.Get(variables[1]), code.Get(variables[2])}};
}

Reg IsOdd(Reg quadrant) { return Ne(quadrant & 1, 0); }

// sin(quadrant * pi / 2 + r)
Reg SineInQuadrant(Reg quadrant, Reg r) {
  const Reg square = r * r;
  const Reg sine = Fma(Polynomial(square, kSin32, kSin64), square * r, r);
  const Reg cosine = Fma(Polynomial(square, kCos32, kCos64), square, ConstantLike(r, 1));
  return FlipSign(Select(IsOdd(quadrant), cosine, sine), (quadrant & 2) << (BitWidth(r.type) - 2));
}

}  // namespace

Reg Sin(Reg x) {
  const Angle angle = Reduce(Abs(x), /*with_low_part=*/false);
  return FlipSign(SineInQuadrant(angle.quadrant, angle.rest.high), SignBit(x));
}

Reg Cos(Reg x) {
  const Angle angle = Reduce(Abs(x), /*with_low_part=*/false);
  return SineInQuadrant(angle.quadrant + 1, angle.rest.high);
}

Reg Tan(Reg x) {
  const Angle angle = Reduce(Abs(x), /*with_low_part=*/true);
  const auto [r, low] = angle.rest;
  const Reg square = r * r;
  const Reg sine =
      r + Fma(Polynomial(square, kSin32, kSin64), square * r, Fma(square * low, -0.5, low));
  const Reg cosine = 1 + Fma(Polynomial(square, kCos32, kCos64), square, Negate(r * low));
  const Reg is_odd = IsOdd(angle.quadrant);
  return FlipSign(Select(is_odd, Negate(cosine), sine) / Select(is_odd, sine, cosine), SignBit(x));
}

Reg Atan2(Reg y, Reg x) {
  const Reg height = Abs(y);
  const Reg width = Abs(x);
  const Reg is_steep = Gt(height, width);
  const Reg ratio = Select(is_steep, width, height) / Select(is_steep, height, width);
  // Two zeros, or two infinities, have no ratio.
  const Reg t = Select(Eq(height, width), Select(Eq(width, 0), width, 1), ratio);
  Reg angle = Fma(Polynomial(t * t, kAtan32, kAtan64) * (t * t), t, t);
  angle = Select(is_steep, std::numbers::pi / 2 - angle, angle);
  angle = Select(HasSignBit(x), std::numbers::pi - angle, angle);
  return FlipSign(angle, SignBit(y));
}

}  // namespace tenon::math
