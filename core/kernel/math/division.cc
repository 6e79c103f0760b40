#include "core/kernel/math/division.h"

#include <cmath>

#include "core/kernel/math/float_ops.h"

namespace tenon::math {
namespace {

using enum ElementType;

// Plugins multiply in place of dividing by a constant.
bool DividesAsFloats(Reg a, Reg b) {
  const Code& code = *a.code;
  return (a.lanes > 1 || b.lanes > 1) && !code.target().is_gpu() && !code.ConstantBits(b);
}

// A rounded quotient never reaches the next whole number if the dividend has fewer digits than the
// float. So truncating it is exact.
Reg NarrowQuotient(Reg a, Reg b) {
  const bool fits_f32 = BitWidth(a.type) < 32;
  const ElementType real = fits_f32 ? kF32 : kF64;
  return Cast(Cast(Cast(a, real) / Cast(b, real), fits_f32 ? kI32 : a.type), a.type);
}

// Most 64-bit integers are small, and take the way of 32-bit ones.
Reg AsFloats(Reg a, Reg b, Reg (*narrow)(Reg, Reg), Reg (*native)(Reg, Reg)) {
  if (!DividesAsFloats(a, b)) return native(a, b);
  if (BitWidth(a.type) < 64) return narrow(a, b);
  constexpr int kSmallBits = 31;
  const double offset = IsSigned(a.type) ? 1 << (kSmallBits - 1) : 0;
  const Reg is_large = Ne(Bitcast((a + offset) | (b + offset), kU64) >> kSmallBits, 0);
  const Reg small = Cast(narrow(Cast(a, kI32), Cast(b, kI32)), a.type);
  return Unless(is_large, small, {a, b}, [&](const Regs& x) { return native(x[0], x[1]); });
}

}  // namespace

Reg Quotient(Reg a, Reg b) {
  return AsFloats(a, b, NarrowQuotient, [](Reg x, Reg y) { return x / y; });
}

Reg Remainder(Reg a, Reg b) {
  return AsFloats(
      a, b, [](Reg x, Reg y) { return x - NarrowQuotient(x, y) * y; },
      [](Reg x, Reg y) { return x % y; });
}

Reg FloatRemainder(Reg a, Reg b) {
  const Target& target = a.code->target();
  if (target.is_gpu() || !target.has_fast_fma) return a % b;
  // Rounding leaves a quotient of few digits at most one too high, and what remains is exact.
  const Reg quotient = Floor(Abs(a) / Abs(b));
  const Reg rest = Fma(Negate(quotient), Abs(b), Abs(a));
  const Reg usual = FlipSign(Select(Lt(rest, 0), rest + Abs(b), rest), SignBit(a));
  const Reg is_rare = Ge(quotient, std::ldexp(1.0, MantissaBits(a))) | Eq(Abs(b), kInfinity);
  return Unless(is_rare, usual, {a, b}, [](const Regs& x) { return x[0] % x[1]; });
}

}  // namespace tenon::math
