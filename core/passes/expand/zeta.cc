// Hurwitz's zeta function and the polygamma functions.
#include <array>
#include <cmath>
#include <limits>

#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

// The Bernoulli numbers B2, B4...
constexpr std::array kBernoulli = {1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                   5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                                   43867.0 / 798, -174611.0 / 330};

Tensor IsWhole(Tensor x) { return Eq(x, Apply(Opcode::kFloor, {x})); }

// Each of these is x^-s for a positive x.
using InversePower = Tensor (*)(Tensor x, Tensor s);

Tensor FullInversePower(Tensor x, Tensor s) { return Apply(Opcode::kPower, {x, -s}); }

// Loses digits that f64 can spare for a narrower result. The bound keeps 1^-inf at 1.
Tensor RoughInversePower(Tensor x, Tensor s) {
  return Exp(-Min(s, std::numeric_limits<double>::max()) * Log(x));
}

// By repeated squaring, for a whole s up to this.
constexpr int kMaxWholePower = 31;
Tensor WholeInversePower(Tensor x, Tensor s) {
  const Tensor bits = Convert(s, ElementType::kI32);
  Tensor square = 1 / x;
  Tensor power = Select(Eq(bits & 1, 0), 1, square);
  for (int bit = 2; bit <= kMaxWholePower; bit *= 2) {
    square = square * square;
    power = Select(Eq(bits & bit, 0), power, power * square);
  }
  return power;
}

// zeta(s, y) * y^s for a large y, by the Euler-Maclaurin formula.
Tensor ZetaTail(Tensor s, Tensor y) {
  const auto coefficient = [](int k) { return kBernoulli[k] / std::tgamma(2 * k + 3); };
  const Tensor inverse = 1 / y;
  Tensor sum = SplatLike(y, coefficient(kBernoulli.size() - 1));
  for (int k = kBernoulli.size() - 2; k >= 0; --k) {
    const Tensor growth = (s + (2 * k + 1)) * (s + (2 * k + 2)) * (inverse * inverse);
    sum = Fma(sum, growth, SplatLike(y, coefficient(k)));
  }
  return y / (s - 1) + (0.5 + s * inverse * sum);
}

// For q > 0: so many terms, and the tail.
Tensor PositiveZeta(Tensor s, Tensor q, int terms, InversePower power) {
  const Tensor y = q + terms;
  const Tensor last = power(y, s);
  Tensor sum = Select(Eq(last, 0), 0, last * ZetaTail(s, y));
  for (int k = terms - 1; k > 0; --k) sum = sum + power(q + k, s);
  return sum + power(q, s);
}

// For q < 0 and a whole s, the terms right of zero add up to zeta(s, q - floor(q)), and those left
// of it to (-1)^s (zeta(s, ceil(q) - q) - zeta(s, 1 - q)). Every element pays for all three, in
// few enough ops for one fusion, since a branch or a loop would keep whole arrays in memory.
Tensor ReflectedZeta(Tensor s, Tensor q, double precision) {
  const bool is_narrow = precision > 1e-11;
  const int terms = is_narrow ? 4 : 6;
  const InversePower power =
      is_narrow && q.type() == ElementType::kF64 ? RoughInversePower : FullInversePower;
  // The later terms are 3^s times smaller than the largest, so cheap powers serve, or none.
  const auto side = [&](Tensor start) {
    const Tensor later = PositiveZeta(s, start + 1, terms - 1, WholeInversePower);
    return power(start, s) + Select(Gt(s, kMaxWholePower), 0, later);
  };
  const Tensor right = side(q - Apply(Opcode::kFloor, {q}));
  const Tensor left = side(Apply(Opcode::kCeil, {q}) - q);
  const Tensor positive = PositiveZeta(s, Select(Lt(q, 0), 1 - q, q), terms, power);
  const Tensor reflected =
      Select(IsWhole(s * 0.5), right + left - positive, right - left + positive);
  return Select(Lt(q, 0), reflected, positive);
}

}  // namespace

Tensor Zeta(Tensor s, Tensor q, double precision) {
  Tensor sum = ReflectedZeta(s, q, precision);
  // That all but fills a fusion. A cut here stores one array, and one in its midst would store
  // many.
  if (sum.rank() > 0) sum = Apply(Opcode::kOptimizationBarrier, {sum});
  // With an odd s, the terms on both sides of zero may overflow. The nearer one wins.
  const Tensor lead = 0.5 - (q - Apply(Opcode::kFloor, {q}));
  sum = Select(Lt(q, 0) & Ne(sum, sum) & Eq(s, s), Select(Eq(lead, 0), 0, lead * kInfinity), sum);

  const Tensor at_pole = Select(IsWhole(s * 0.5), kInfinity, SplatLike(s, kNan));
  sum = Select(Le(q, 0) & IsWhole(q), at_pole, sum);
  return Select(Eq(s, 1), kInfinity, Select(Lt(s, 1) | (Le(q, 0) & Not(IsWhole(s))), kNan, sum));
}

Tensor Polygamma(Tensor n, Tensor x, double precision) {
  const Tensor magnitude = Exp(Apply(Opcode::kLgamma, {n + 1})) * Zeta(n + 1, x, precision);
  const Tensor value = Select(IsWhole(n * 0.5), -magnitude, magnitude);
  return Select(Lt(n, 0) | Not(IsWhole(n)), kNan,
                Select(Eq(n, 0), Apply(Opcode::kDigamma, {x}), value));
}

}  // namespace tenon
