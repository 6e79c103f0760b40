#include "core/kernel/emit/butterfly.h"

#include <array>
#include <cmath>
#include <numbers>

#include "core/kernel/math/float_ops.h"

namespace tenon {
namespace {

Reg MultiplyAdd(Reg a, Reg b, Reg c) {
  return a.code->target().has_fast_fma ? Fma(a, b, c) : a * b + c;
}

Complex MultiplyAdd(Complex a, double factor, Complex b) {
  return MultiplyAdd(a, ConstantLike(a.re, factor), b);
}

std::array<Complex, 2> SumAndDifference(GetPoint get, int64_t first, int64_t second) {
  const Complex a = get(first);
  const Complex b = get(second);
  return {a + b, a - b};
}

void ButterflyOfFour(GetPoint get, PutFrequency put) {
  const auto [even, even_difference] = SumAndDifference(get, 0, 2);
  const auto [odd, odd_difference] = SumAndDifference(get, 1, 3);
  put(0, even + odd);
  put(2, even - odd);
  put(1, MinusI(even_difference, odd_difference));
  put(3, PlusI(even_difference, odd_difference));
}

void ButterflyOfEight(GetPoint get, PutFrequency put) {
  constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
  std::array<Complex, 4> even;
  ButterflyOfFour([&](int64_t t) { return get(2 * t); },
                  [&](int64_t u, Complex value) { even[u] = value; });
  const auto combine = [&](int64_t u, Complex odd) {
    if (u % 2 == 0) {
      put(u, u == 0 ? even[u] + odd : MinusI(even[u], odd));
      put(u + 4, u == 0 ? even[u] - odd : PlusI(even[u], odd));
      return;
    }
    const Complex turned = u == 1 ? MinusI(odd, odd) : PlusI(odd, odd);
    const double factor = u == 1 ? kRootOfHalf : -kRootOfHalf;
    put(u, MultiplyAdd(turned, factor, even[u]));
    put(u + 4, MultiplyAdd(turned, -factor, even[u]));
  };
  ButterflyOfFour([&](int64_t t) { return get(2 * t + 1); }, combine);
}

// Points t and -t have the same cosines and opposite sines, and so have frequencies u and -u.
void OddButterfly(int64_t radix, GetPoint get, PutFrequency put) {
  std::vector<std::array<Complex, 2>> pairs;
  for (int64_t t = 1; t <= radix / 2; ++t) pairs.push_back(SumAndDifference(get, t, radix - t));
  const Complex origin = get(0);
  Complex total = origin;
  for (const auto& [sum, difference] : pairs) total = total + sum;
  put(0, total);
  for (int64_t u = 1; u <= radix / 2; ++u) {
    Complex cosines = origin;
    Complex sines;
    for (int64_t t = 1; t <= radix / 2; ++t) {
      const double angle = 2 * std::numbers::pi * (t * u % radix) / radix;
      const auto [sum, difference] = pairs[t - 1];
      cosines = MultiplyAdd(sum, std::cos(angle), cosines);
      sines =
          t == 1 ? difference * std::sin(angle) : MultiplyAdd(difference, std::sin(angle), sines);
    }
    put(u, MinusI(cosines, sines));
    put(radix - u, PlusI(cosines, sines));
  }
}

}  // namespace

Complex operator*(Complex a, Complex b) {
  return {MultiplyAdd(a.re, b.re, math::Negate(a.im * b.im)), MultiplyAdd(a.re, b.im, a.im * b.re)};
}

Complex MultiplyAdd(Complex a, Reg factor, Complex b) {
  return {MultiplyAdd(a.re, factor, b.re), MultiplyAdd(a.im, factor, b.im)};
}

void Butterfly(int64_t radix, GetPoint get, PutFrequency put) {
  if (radix == 4) return ButterflyOfFour(get, put);
  if (radix == 8) return ButterflyOfEight(get, put);
  if (radix != 2) return OddButterfly(radix, get, put);
  const auto [sum, difference] = SumAndDifference(get, 0, 1);
  put(0, sum);
  put(1, difference);
}

}  // namespace tenon
