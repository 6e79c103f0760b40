// The error, gamma, zeta and Bessel functions. Their polynomials are fitted at compile time, to
// slow but simple evaluations in extended precision.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

using Real = long double;

constexpr double kPi = std::numbers::pi;
constexpr Real kRootOfPi = 1 / std::numbers::inv_sqrtpi_v<Real>;

// The Bernoulli numbers B2, B4...
constexpr std::array kBernoulli = {1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                   5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                                   43867.0 / 798, -174611.0 / 330};
// The asymptotic series below are accurate from here on.
constexpr int kAsymptotic = 10;

// A Chebyshev series for a smooth function on an interval.
class Fit {
 public:
  Fit(double low, double high, Real (*function)(Real)) : low_(low), high_(high) {
    std::array<Real, kTerms> sums = {};
    for (int node = 0; node < kTerms; ++node) {
      const Real angle = std::numbers::pi_v<Real> * (node + Real{0.5}) / kTerms;
      const Real value = function(low + (std::cos(angle) + 1) / 2 * (Real{high} - low));
      for (int i = 0; i < kTerms; ++i) sums[i] += value * std::cos(i * angle);
    }
    for (int i = 0; i < kTerms; ++i) {
      coefficients_[i] = static_cast<double>(sums[i] * (i == 0 ? 1 : 2) / kTerms);
    }
  }

  // By Clenshaw's recurrence, over the terms that matter.
  Tensor At(Tensor x, double precision) const {
    int last = kTerms - 1;
    while (std::abs(coefficients_[last]) < precision * std::abs(coefficients_[0])) --last;
    const Tensor t = (x - (low_ + high_) / 2) * (2 / (high_ - low_));
    Tensor current = SplatLike(x, 0);
    Tensor previous = current;
    for (int i = last; i > 0; --i) {
      previous = std::exchange(current,
                               Apply(Opcode::kFma, {t + t, current, coefficients_[i] - previous}));
    }
    return t * current - previous + coefficients_[0];
  }

 private:
  static constexpr int kTerms = 64;

  double low_;
  double high_;
  std::array<double, kTerms> coefficients_;
};

// erfinv(x) / x, where (1 - x) * (1 + x) = exp(-w).
Real ErfInvRatio(Real w) {
  const Real x = std::sqrt(-std::expm1(-w));
  const Real complement = std::exp(-w) / (1 + x);
  Real y = std::sqrt(w) * Real{0.9};
  for (int step = 0; step < 100; ++step) {
    const Real excess = x < Real{0.5} ? std::erf(y) - x : complement - std::erfc(y);
    y -= excess * kRootOfPi / 2 * std::exp(y * y);
  }
  return y / x;
}

Real ScaledBesselI1(Real x) {
  Real sum = 0;
  if (x > 40) {
    Real term = 1;
    for (int k = 1; k < 40; ++k) {
      sum += term;
      term *= ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * x);
    }
    return sum / (kRootOfPi * std::sqrt(2 * x));
  }
  Real term = x / 2;
  for (int k = 1; k < 120; ++k) {
    sum += term;
    term *= x * x / (4 * k * (k + 1));
  }
  return sum * std::exp(-x);
}

// In t = 2 / (2 + x), erfc(x) exp(x^2) / t is smooth, up to where erfc underflows.
Real ScaledErfc(Real t) {
  const Real x = 2 / t - 2;
  return std::erfc(x) * std::exp(x * x) / t;
}

// exp(-x * x), without the rounding of the square.
Tensor Gaussian(Tensor x) {
  const Tensor bits = Bitcast(x, ElementType::kU64);
  const Tensor head = Bitcast(bits & BitsLike(bits, ~uint64_t{0} << 32), x.type());
  const Tensor leading = Exp(-(head * head));
  return leading + leading * Expm1((head - x) * (head + x));
}

// The sum over k of B(2k + 2) * weight(2k + 2) * y^k.
Tensor BernoulliSeries(Tensor y, double (*weight)(double)) {
  Tensor sum = SplatLike(y, 0);
  for (int k = kBernoulli.size() - 1; k >= 0; --k) {
    sum = sum * y + kBernoulli[k] * weight(2 * k + 2);
  }
  return sum;
}

// x less the nearest integer, times pi.
Tensor ReducedAngle(Tensor x) { return kPi * (x - Apply(Opcode::kRoundEven, {x})); }
Tensor IsWhole(Tensor x) { return Eq(x, Apply(Opcode::kFloor, {x})); }

// For x >= 0. Up to 3, the zeros at 1 and 2 are factored out, which keeps the relative error low.
Tensor PositiveLgamma(Tensor x, double precision) {
  static const Fit kNearZeros(1, 3, [](Real y) { return std::lgamma(y) / ((y - 1) * (y - 2)); });
  static const Fit kMiddle(3, kAsymptotic, [](Real y) { return std::lgamma(y) / (y - 2); });
  const Tensor is_small = Lt(x, 1);
  const Tensor zeros = (x - 1) * Select(is_small, x, x - 2);
  const Tensor low = zeros * kNearZeros.At(Select(is_small, x + 1, x), precision);
  const Tensor series =
      BernoulliSeries(1 / (x * x), [](double n) { return 1 / (n * (n - 1)); }) / x;
  const Tensor stirling = (x - 0.5) * (Log(x) - 1) + (std::log(2 * kPi) / 2 - 0.5 + series);
  return Select(Le(x, 3), Select(is_small, low - Log(x), low + 0 /* Not -0 at 1. */),
                Select(Lt(x, kAsymptotic), (x - 2) * kMiddle.At(x, precision), stirling));
}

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
    sum = Apply(Opcode::kFma, {sum, growth, SplatLike(y, coefficient(k))});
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

Tensor Erfc(Tensor x, double precision) {
  constexpr double kUnderflow = 28;
  static const Fit kScaled(2 / (2 + kUnderflow), 1, ScaledErfc);
  const Tensor size = Min(Abs(x), kUnderflow);
  const Tensor t = 2 / (2 + size);
  const Tensor tail = t * kScaled.At(t, precision) * Gaussian(size);
  return Select(Lt(x, 0.5), 1 - Apply(Opcode::kErf, {x}), tail);
}

// Such a square is exact.
Tensor NarrowErfc(Tensor x, double precision) {
  constexpr double kUnderflow = 10.5;
  static const Fit kScaled(2 / (2 + kUnderflow), 1, ScaledErfc);
  const Tensor size = Min(Abs(x), kUnderflow);
  const Tensor t = 2 / (2 + size);
  const Tensor tail = t * kScaled.At(t, precision) * Exp(-(size * size));
  return Select(Lt(x, 0), 2 - tail, tail);
}

Tensor ErfInv(Tensor x, double precision) {
  static const Fit kCentre(0, 6.25, ErfInvRatio);
  static const Fit kTails(2.5, 6.125, [](Real root) { return ErfInvRatio(root * root); });
  const Tensor w = -Log((1 - x) * (1 + x));
  const Tensor ratio = Select(Lt(w, 6.25), kCentre.At(w, precision), kTails.At(Sqrt(w), precision));
  return x * Select(Eq(Abs(x), 1), kInfinity, ratio);
}

Tensor BesselI1e(Tensor x, double precision) {
  // The extra factor keeps the fitted values close together, and so the relative error low.
  static const Fit kNear(0, 8, [](Real y) { return ScaledBesselI1(y) / y * (1 + y); });
  static const Fit kFar(0, 0.125, [](Real u) { return ScaledBesselI1(1 / u) / std::sqrt(u); });
  const Tensor size = Abs(x);
  return CopySign(Select(Le(size, 8), size / (1 + size) * kNear.At(size, precision),
                         kFar.At(1 / size, precision) / Sqrt(size)),
                  x);
}

Tensor Lgamma(Tensor x, double precision) {
  const Tensor positive = PositiveLgamma(Abs(x), precision);
  const Tensor reflected = -(Log(Abs(Sin(ReducedAngle(x))) / kPi) + Log(Abs(x)) + positive);
  return Select(Eq(Abs(x), kInfinity), kInfinity, Select(Lt(x, 0), reflected, positive));
}

Tensor Digamma(Tensor x) {
  const Tensor start = Select(Lt(x, 0), 1 - x, x);
  const Tensor y = start + kAsymptotic;
  const Tensor inverse_square = 1 / (y * y);
  Tensor sum =
      0.5 / y + inverse_square * BernoulliSeries(inverse_square, [](double n) { return 1 / n; });
  for (int k = kAsymptotic - 1; k >= 0; --k) sum = sum + 1 / (start + k);
  const Tensor positive = Log(y) - sum;
  const Tensor reflected = positive - kPi / Apply(Opcode::kTan, {ReducedAngle(x)});
  return Select(Le(x, 0) & IsWhole(x), kNan, Select(Lt(x, 0), reflected, positive));
}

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
  const Tensor magnitude = Exp(PositiveLgamma(n + 1, precision)) * Zeta(n + 1, x, precision);
  const Tensor value = Select(IsWhole(n * 0.5), -magnitude, magnitude);
  return Select(Lt(n, 0) | Not(IsWhole(n)), kNan, Select(Eq(n, 0), Digamma(x), value));
}

}  // namespace tenon
