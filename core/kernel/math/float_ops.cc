#include "core/kernel/math/float_ops.h"

#include <cmath>

namespace tenon::math {

Reg BitsOf(Reg x) { return Bitcast(x, IntegerType(BitWidth(x.type), /*is_signed=*/false)); }

Reg BitsOf(Reg like, double value) { return BitsOf(ConstantLike(like, value)); }

Reg SignBit(Reg x) { return BitsOf(x) & BitsOf(x, -0.0); }

Reg HasSignBit(Reg x) { return Lt(Bitcast(x, IntegerType(BitWidth(x.type), true)), 0); }

Reg FlipSign(Reg x, Reg sign_bit) { return Bitcast(BitsOf(x) ^ sign_bit, x.type); }

Reg Negate(Reg x) { return FlipSign(x, BitsOf(x, -0.0)); }

Reg Abs(Reg x) { return Bitcast(BitsOf(x) & Not(BitsOf(x, -0.0)), x.type); }

Reg IsSubnormalOrLess(Reg x) { return Lt(x, std::ldexp(1.0, 1 - ExponentBias(x))); }

Reg AnyLane(Reg mask) {
  Code& code = *mask.code;
  if (mask.lanes == 1) return mask;
  while (mask.lanes > 1) {
    const int half = (mask.lanes + 1) / 2;
    mask = code.Lanes(mask, 0, half) | code.Lanes(mask, mask.lanes - half, half);
  }
  return mask;
}

Reg Unless(Reg is_rare, Reg usual, const Regs& inputs,
           const std::function<Reg(const Regs&)>& rare) {
  Code& code = *usual.code;
  const Reg result = code.Variable(usual);
  // Only what depends on a variable stays inside the branch.
  Regs copies;
  for (const Reg input : inputs) copies.push_back(code.Variable(input));
  code.If(AnyLane(is_rare), [&] {
    for (Reg& copy : copies) copy = code.Get(copy);
    code.Set(result, Select(is_rare, rare(copies), usual));
  });
  return code.Get(result);
}

Reg ComputeInF64(Reg x, Reg (*function)(Reg, Digits)) {
  const Digits digits = IsF32(x) ? Digits::kOfF32 : Digits::kOfF64;
  return Cast(function(Cast(x, ElementType::kF64), digits), x.type);
}

Reg Polynomial(Reg x, std::span<const double> coefficients, int plain_terms) {
  constexpr int kMinSplitTerms = 6;
  const auto count = static_cast<int>(coefficients.size());
  const auto chain = [&](Reg variable, int first, int step) {
    int i = first + (count - 1 - first) / step * step;
    Reg sum = ConstantLike(x, coefficients[i]);
    while ((i -= step) >= first) sum = Fma(sum, variable, ConstantLike(x, coefficients[i]));
    return sum;
  };
  if (count < plain_terms + kMinSplitTerms) return chain(x, 0, 1);
  const Reg square = x * x;
  const Reg odd = chain(square, plain_terms + 1, 2);
  Reg sum = Fma(odd, x, chain(square, plain_terms, 2));
  for (int i = plain_terms; i-- > 0;) sum = Fma(sum, x, ConstantLike(x, coefficients[i]));
  return sum;
}

Reg Polynomial(Reg x, Digits digits, std::span<const double> for_f32,
               std::span<const double> for_f64) {
  return Polynomial(x, digits == Digits::kOfF32 ? for_f32 : for_f64);
}

Reg Polynomial(Reg x, std::span<const double> for_f32, std::span<const double> for_f64) {
  return Polynomial(x, IsF32(x) ? for_f32 : for_f64);
}

double Shifter(Reg like) { return std::ldexp(1.5, MantissaBits(like)); }

NearestInteger RoundProduct(Reg x, double factor, int offset) {
  const Reg shifter = ConstantLike(x, Shifter(x) + offset);
  const Reg shifted = Fma(x, factor, shifter);
  return {shifted - shifter, BitsOf(shifted)};
}

Pair ExactSum(Reg a, Reg b) {
  const Reg sum = a + b;
  const Reg from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

Pair ExactSumOfOrdered(Reg larger, Reg smaller) {
  const Reg sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

Pair ExactProduct(Reg a, Reg b) {
  const Reg product = a * b;
  return {product, Fma(a, b, Negate(product))};
}

Pair SumOfOrdered(Pair larger, Pair smaller) {
  const Pair sum = ExactSumOfOrdered(larger.high, smaller.high);
  return {sum.high, sum.low + (larger.low + smaller.low)};
}

Pair Product(Pair a, Pair b) {
  const Pair product = ExactProduct(a.high, b.high);
  return {product.high, Fma(a.high, b.low, Fma(a.low, b.high, product.low))};
}

}  // namespace tenon::math
