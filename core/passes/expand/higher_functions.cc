// The error, gamma, zeta and Bessel functions. Their polynomials are fitted at compile time, to
// slow but simple evaluations in extended precision.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>
#include <utility>

#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

using Real = long double;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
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

// For q > 0, by the Euler-Maclaurin formula.
Tensor PositiveZeta(Tensor s, Tensor q) {
  const Tensor y = q + kAsymptotic;
  Tensor correction = y / (s - 1) + 0.5;
  Tensor factor = s / (2 * y);
  for (int k = 0; k < std::ssize(kBernoulli); ++k) {
    correction = correction + kBernoulli[k] * factor;
    factor =
        factor * ((s + (2 * k + 1)) * (s + (2 * k + 2)) / (y * y * ((2 * k + 3) * (2 * k + 4))));
  }
  const Tensor last = Apply(Opcode::kPower, {y, -s});
  // A loop, because a power is much code, above all on a device that has no FMA.
  const auto add_term = [](Tensor trip, const Tensors& state) {
    const Tensor k = Broadcast(Convert(kAsymptotic - 1 - trip, state[1].type()), state[1].dims());
    return Tensors{state[0] + Apply(Opcode::kPower, {state[1] + k, state[2]}), state[1], state[2]};
  };
  return CountedLoop(kAsymptotic, {Select(Eq(last, 0), 0, last * correction), q, -s}, add_term)[0];
}

// For q < 0 and a whole s, the terms right of zero add up to zeta(s, q - floor(q)), and those left
// of it to (-1)^s (zeta(s, ceil(q) - q) - zeta(s, 1 - q)). Each trip of a loop adds one of the
// three, and where no q is negative it ends after the first.
Tensor ReflectedZeta(Tensor s, Tensor q) {
  const auto add_part = [](const Tensors& state) {
    const auto [sum, s, q, trip, trips] =
        std::tie(state[0], state[1], state[2], state[3], state[4]);
    const auto is_trip = [](Tensor trip, Tensor like, int number) {
      return Broadcast(Eq(trip, number), like.dims());
    };
    const Tensor is_first = is_trip(trip, q, 0);
    const Tensor is_second = is_trip(trip, q, 1);
    const Tensor start = Select(is_first, q - Apply(Opcode::kFloor, {q}),
                                Select(is_second, Apply(Opcode::kCeil, {q}) - q, 1 - q));
    const Tensor part = PositiveZeta(s, Select(Lt(q, 0), start, q));
    const Tensor next = Select(Eq(is_second, IsWhole(s * 0.5)), sum + part, sum - part);
    return Tensors{Select(is_first, part, Select(Lt(q, 0), next, sum)), s, q, trip + 1, trips};
  };
  const Tensor any_negative = Reduce(Lt(q, 0), Opcode::kOr, Sequence(q.rank()));
  const Tensor trips = 1 + 2 * Convert(any_negative, ElementType::kI32);
  return While(
      {SplatLike(q, 0), s, q, SplatLike(trips, 0), trips},
      [](const Tensors& state) { return Lt(state[3], state[4]); }, add_part)[0];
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

Tensor Zeta(Tensor s, Tensor q) {
  Tensor sum = ReflectedZeta(s, q);
  // With an odd s, the terms on both sides of zero may overflow. The nearer one wins.
  const Tensor lead = 0.5 - (q - Apply(Opcode::kFloor, {q}));
  sum = Select(Lt(q, 0) & Ne(sum, sum) & Eq(s, s), Select(Eq(lead, 0), 0, lead * kInfinity), sum);

  const Tensor at_pole = Select(IsWhole(s * 0.5), kInfinity, SplatLike(s, kNan));
  sum = Select(Le(q, 0) & IsWhole(q), at_pole, sum);
  return Select(Eq(s, 1), kInfinity, Select(Lt(s, 1) | (Le(q, 0) & Not(IsWhole(s))), kNan, sum));
}

Tensor Polygamma(Tensor n, Tensor x, double precision) {
  const Tensor magnitude = Exp(PositiveLgamma(n + 1, precision)) * Zeta(n + 1, x);
  const Tensor value = Select(IsWhole(n * 0.5), -magnitude, magnitude);
  return Select(Lt(n, 0) | Not(IsWhole(n)), kNan, Select(Eq(n, 0), Digamma(x), value));
}

}  // namespace tenon
