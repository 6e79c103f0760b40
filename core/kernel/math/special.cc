// The gamma and Bessel functions, and the kin of erf. Their ratios of polynomials have terms of one
// sign, so nothing cancels in them.
#include <cmath>
#include <numbers>

#include "core/kernel/math/coefficients.h"
#include "core/kernel/math/functions.h"
#include "core/kernel/math/partial_functions.h"

namespace tenon::math {
namespace {

using std::numbers::pi;

// A device without f64 would spend hundreds of instructions on each step, for the last few bits.
Reg Compute(Reg x, Reg (*function)(Reg, Digits)) {
  const bool stays_f32 = IsF32(x) && !x.code->target().has_f64;
  return stays_f32 ? function(x, Digits::kOfF32) : ComputeInF64(x, function);
}

// Whether products of two arguments are exact.
bool IsWidened(Reg x, Digits digits) { return !IsF32(x) && digits == Digits::kOfF32; }

Reg IsWhole(Reg x) { return Eq(Floor(x), x); }
// x less the nearest integer, times pi.
Reg ReducedAngle(Reg x) { return pi * (x - RoundEven(x)); }

Reg ErfcTo(Reg x, Digits digits) {
  const Reg size = AtMost(Abs(x), digits == Digits::kOfF32 ? 10.5 : 28);
  Reg ratio = Polynomial(size, digits, kScaledErfc32, kScaledErfc64) /
              Polynomial(size, digits, kScaledErfcDivisor32, kScaledErfcDivisor64);
  const Pair exponent = ExactProduct(Negate(size), size);
  if (!IsWidened(x, digits)) ratio = Fma(ratio, exponent.low, ratio);
  const Reg tail = ratio * ExpTo(digits, exponent.high);
  return Select(Lt(x, 0), 2 - tail, tail);
}

Reg ErfInvTo(Reg x, Digits digits) {
  constexpr double kTailStart = 2.5;
  const Reg gap = Fma(Negate(x), x, ConstantLike(x, 1));
  const Reg w = Negate(LogOfPositiveNormal(digits, gap));
  const Reg centre = Polynomial(w, digits, kErfInv32, kErfInv64) /
                     Polynomial(w, digits, kErfInvDivisor32, kErfInvDivisor64);
  const Reg is_tail = Lt(gap, std::exp(-kTailStart * kTailStart));
  return x * Unless(is_tail, centre, {gap, w}, [&](const Regs& inputs) {
           const Reg t = Sqrt(inputs[1]) - kTailStart;
           const Reg tail = Polynomial(t, digits, kErfInvTail32, kErfInvTail64) /
                            Polynomial(t, digits, kErfInvTailDivisor32, kErfInvTailDivisor64);
           return Select(Eq(inputs[0], 0), kInfinity, Select(Lt(inputs[0], 0), kNan, tail));
         });
}

Reg BesselI1eTo(Reg x, Digits digits) {
  const Reg size = Abs(x);
  const Reg near = size * (Polynomial(size, digits, kBesselI132, kBesselI164) /
                           Polynomial(size, digits, kBesselI1Divisor32, kBesselI1Divisor64));
  const Reg value = Unless(Gt(size, 14), near, {size}, [&](const Regs& inputs) {
    return Polynomial(1 / inputs[0], digits, kBesselI1Tail32, kBesselI1Tail64) / Sqrt(inputs[0]);
  });
  return FlipSign(value, SignBit(x));
}

// The zeros at 1 and 2 are factored out, which keeps the relative error low.
Reg LgammaOfPositiveNormal(Reg x, Digits digits) {
  const Reg log = LogOfPositiveNormal(digits, x);
  const Reg is_small = Lt(x, 1);
  const Reg is_large = Gt(x, 8);
  const Reg t = Select(is_small, x, x - 1);
  // One division serves both the ratio and Stirling's series.
  const Reg quotient =
      Select(is_large, 1, Polynomial(t, digits, kLgamma32, kLgamma64)) /
      Select(is_large, x, Polynomial(t, digits, kLgammaDivisor32, kLgammaDivisor64));
  const Reg near = Fma(t * (t - 1), quotient, Select(is_small, Negate(log), 0));
  const Reg series = Fma(Polynomial(quotient * quotient, digits, kStirling32, kStirling64),
                         quotient, ConstantLike(x, (std::log(2 * pi) - 1) / 2));
  return Select(is_large, Fma(x - 0.5, log - 1, series), near);
}

Reg LgammaTo(Reg x, Digits digits) {
  // Below this, gamma(x) is 1 / x.
  constexpr double kTiny = 0x1p-60;
  const Reg positive = LgammaOfPositiveNormal(Abs(x), digits);
  return Unless(Lt(x, kTiny) | Eq(x, kInfinity), positive, {x}, [&](const Regs& inputs) {
    const Reg y = inputs[0];
    const Reg is_tiny = Lt(Abs(y), kTiny);
    const Reg log = Log(Abs(Select(is_tiny, y, y * SinOfSmall(ReducedAngle(y)) * (1 / pi))));
    return Select(IsWhole(y), kInfinity, Negate(log + Select(is_tiny, 0, positive)));
  });
}

Reg DigammaTo(Reg x, Digits digits) {
  const Reg start = Select(Lt(x, 0), 1 - x, x);
  // Beyond this, nothing but the logarithm matters.
  const Reg t = AtMost(start, digits == Digits::kOfF32 ? 1e8 : 1e17);
  // digamma(x) = digamma(1 + x) - 1 / x, over one divisor.
  const Reg divisor = Polynomial(t, digits, kDigammaDivisor32, kDigammaDivisor64);
  const Reg rest = Fma(Polynomial(t, digits, kDigamma32, kDigamma64), t, Negate(divisor));
  const Reg positive = LogOfPositiveNormal(digits, start + 1) + rest / (t * divisor);
  return Unless(Le(x, 0) | Eq(x, kInfinity), positive, {x}, [&](const Regs& inputs) {
    const Reg y = inputs[0];
    const Reg angle = ReducedAngle(y);
    const Reg reflected = positive - pi * CosOfSmall(angle) / SinOfSmall(angle);
    return Select(Gt(y, 0), y, Select(IsWhole(y), kNan, reflected));
  });
}

}  // namespace

Reg Erfc(Reg x) { return Compute(x, ErfcTo); }
Reg ErfInv(Reg x) { return Compute(x, ErfInvTo); }
Reg BesselI1e(Reg x) { return Compute(x, BesselI1eTo); }
Reg Lgamma(Reg x) { return Compute(x, LgammaTo); }
Reg Digamma(Reg x) { return Compute(x, DigammaTo); }

}  // namespace tenon::math
