// Complex elementary functions, with the branch cuts and signed zeros of C's Annex G. They work in
// f64, which spares complex64 all trouble with cancellation and range.
#include <numbers>

#include "core/passes/complex/complex.h"
#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

Parts TimesI(Parts z) { return {-z.im, z.re}; }
Parts OverI(Parts z) { return {z.im, -z.re}; }
Parts Real(Tensor like, double value) { return {SplatLike(like, value), SplatLike(like, 0)}; }

// A product in which a zero `small` stays zero, even against an infinity.
Tensor Scale(Tensor small, Tensor large) {
  return Select(Eq(small, 0), small * CopySign(SplatLike(large, 1), large), small * large);
}

Parts ComplexExp(Parts z) {
  // In two halves, since a cosine may bring an overflowing exponential back into range.
  const Tensor is_large = Gt(z.re, 700);
  const Tensor first = Exp(Select(is_large, z.re * 0.5, z.re));
  const Tensor second = Select(is_large, first, SplatLike(first, 1));
  const Tensor angle = Select(Eq(z.re, -kInfinity) & Not(Lt(Abs(z.im), kInfinity)), 0, z.im);
  return {Cos(angle) * first * second, Scale(Scale(Sin(angle), first), second)};
}

Parts ComplexExpm1(Parts z) {
  const Parts exp = ComplexExp(z);
  const Tensor half_sine = Sin(z.im * 0.5);
  const Tensor near_zero = Expm1(z.re) * Cos(z.im) - 2 * half_sine * half_sine;
  return {Select(Lt(Abs(z.re), 1), near_zero, exp.re - 1), exp.im};
}

// log |z|, given |z|^2 - 1 to use where that is small.
Tensor LogMagnitude(Parts z, Tensor excess) {
  const Tensor larger = Max(Abs(z.re), Abs(z.im));
  const Tensor ratio = Select(Eq(larger, 0), 0, Min(Abs(z.re), Abs(z.im)) / larger);
  const Tensor far = Log(larger) + 0.5 * Log1p(ratio * ratio);
  return Select(Eq(Abs(z.re), kInfinity) | Eq(Abs(z.im), kInfinity), kInfinity,
                Select(Lt(Abs(excess), 0.5), 0.5 * Log1p(excess), far));
}

Parts ComplexLog(Parts z) {
  const Tensor larger = Max(Abs(z.re), Abs(z.im));
  const Tensor smaller = Min(Abs(z.re), Abs(z.im));
  return {LogMagnitude(z, (larger - 1) * (larger + 1) + smaller * smaller), Atan2(z.im, z.re)};
}

Parts ComplexLog1p(Parts z) {
  return {LogMagnitude({z.re + 1, z.im}, z.re * (z.re + 2) + z.im * z.im), Atan2(z.im, z.re + 1)};
}

Parts ComplexSqrt(Parts z) {
  const Tensor is_large = Gt(Abs(z.re) + Abs(z.im), 1);
  const Tensor scale = Select(is_large, 0x1p-2, SplatLike(z.re, 0x1p60));
  const Parts scaled = Both(z, [&](Tensor part) { return part * scale; });
  const Tensor major = Sqrt(0.5 * (Abs(scaled.re) + Magnitude(scaled))) *
                       Select(is_large, 2, SplatLike(z.re, 0x1p-30));
  const Tensor minor = Select(Eq(major, 0), 0, Abs(z.im) / (2 * major));
  const Tensor is_left = Lt(z.re, 0);
  const Tensor is_infinite = Eq(Abs(z.im), kInfinity);
  return {Select(is_infinite, kInfinity, Select(is_left, minor, major)),
          Select(is_infinite, z.im, CopySign(Select(is_left, major, minor), z.im))};
}

Parts ComplexRsqrt(Parts z) {
  const Parts root = ComplexSqrt(z);
  const Tensor size = Magnitude(root);
  const Tensor is_infinite = Eq(size, kInfinity);
  return {Select(Eq(size, 0), kInfinity, Select(is_infinite, 0, root.re / size / size)),
          -Select(is_infinite, CopySign(SplatLike(size, 0), root.im), root.im / size / size)};
}

Parts ComplexSinh(Parts z) { return {Scale(Sinh(z.re), Cos(z.im)), Scale(Sin(z.im), Cosh(z.re))}; }
Parts ComplexCosh(Parts z) {
  const Tensor sine = Sin(z.im);
  return {Cosh(z.re) * Cos(z.im), Select(Eq(z.re, 0), Scale(z.re, sine), Scale(sine, Sinh(z.re)))};
}

Parts ComplexTanh(Parts z) {
  // Far from the imaginary axis the real part is 1, whether or not the divisor overflows.
  const Tensor is_infinite = Eq(Abs(z.re), kInfinity);
  const Tensor has_angle = Lt(Abs(z.im), kInfinity);
  const Tensor is_saturated = (Gt(Abs(z.re), 22) & has_angle) | is_infinite;
  const Tensor sinh = Sinh(z.re);
  const Tensor cos = Cos(z.im);
  const Tensor divisor = sinh * sinh + cos * cos;
  return {Select(is_saturated, CopySign(SplatLike(cos, 1), z.re), sinh * Cosh(z.re) / divisor),
          Select(is_infinite & Not(has_angle), 0, Sin(z.im) * cos / divisor)};
}

Parts ComplexPower(Parts base, Parts exponent) {
  const Tensor is_real = Eq(exponent.im, 0);
  const Tensor is_one = (Eq(exponent.re, 0) & is_real) | (Eq(base.re, 1) & Eq(base.im, 0));
  const Tensor is_zero = Eq(base.re, 0) & Eq(base.im, 0) & Gt(exponent.re, 0);
  const Parts log = ComplexLog(base);
  const Parts product = {exponent.re * log.re - Scale(exponent.im, log.im),
                         Scale(log.im, exponent.re) + Scale(exponent.im, log.re)};
  return Choose(is_one, Real(base.re, 1), Choose(is_zero, Real(base.re, 0), ComplexExp(product)));
}

// The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions". Far from
// the origin his products could overflow, and the functions are logarithms.
Parts UnlessFar(Parts z, Parts near, const std::function<Parts(Tensor log_of_twice)>& far) {
  const Tensor log = LogMagnitude(z, SplatLike(z.re, 1)) + std::numbers::ln2;
  return Choose(Gt(log, 25), far(log), near);
}

Parts ComplexAsin(Parts z) {
  const Parts below = ComplexSqrt({1 - z.re, -z.im});
  const Parts above = ComplexSqrt({1 + z.re, z.im});
  const Parts near = {Atan2(z.re, below.re * above.re - below.im * above.im),
                      Asinh(below.re * above.im - below.im * above.re)};
  return UnlessFar(z, near,
                   [&](Tensor log) { return Parts{Atan2(z.re, Abs(z.im)), CopySign(log, z.im)}; });
}

Parts ComplexAcos(Parts z) {
  const Parts below = ComplexSqrt({1 - z.re, -z.im});
  const Parts above = ComplexSqrt({1 + z.re, z.im});
  const Parts near = {2 * Atan2(below.re, above.re),
                      Asinh(above.re * below.im - above.im * below.re)};
  return UnlessFar(z, near,
                   [&](Tensor log) { return Parts{Atan2(Abs(z.im), z.re), -CopySign(log, z.im)}; });
}

Parts ComplexAcosh(Parts z) {
  const Parts acos = ComplexAcos(z);
  return {Abs(acos.im), CopySign(acos.re, z.im)};
}

Parts ComplexAtanh(Parts z) {
  const Tensor x = Abs(z.re);
  const Tensor distance = Magnitude({1 - x, z.im});
  const Tensor ratio = 4 * (x / distance) / distance;
  const Tensor near_pole = 0.5 * (std::numbers::ln2 - Log(distance));
  const Tensor re = Select(Eq(distance, kInfinity), 0,
                           Select(Lt(distance, 0x1p-100), near_pole, 0.25 * Log1p(ratio)));
  const Tensor im = Select(Gt(distance, 0x1p100), CopySign(SplatLike(x, std::numbers::pi), z.im),
                           Atan2(2 * z.im, (1 - x) * (1 + x) - z.im * z.im));
  return {CopySign(re, z.re), 0.5 * im};
}

Parts ComplexAtan2(Parts y, Parts x) {
  return OverI(ComplexLog(Divide(x + TimesI(y), ComplexSqrt(x * x + y * y))));
}

Parts ComplexSign(Parts z) {
  const Tensor size = Magnitude(z);
  return Choose(Eq(size, 0), z, {z.re / size, z.im / size});
}

std::optional<Parts> ExpandWide(Opcode opcode, const std::vector<Parts>& operands) {
  const Parts z = operands[0];
  switch (opcode) {
    case Opcode::kAcos:
      return ComplexAcos(z);
    case Opcode::kAcosh:
      return ComplexAcosh(z);
    case Opcode::kAsin:
      return ComplexAsin(z);
    case Opcode::kAsinh:
      return OverI(ComplexAsin(TimesI(z)));
    case Opcode::kAtan:
      return OverI(ComplexAtanh(TimesI(z)));
    case Opcode::kAtan2:
      return ComplexAtan2(z, operands[1]);
    case Opcode::kAtanh:
      return ComplexAtanh(z);
    case Opcode::kCbrt:
      return ComplexExp(Both(ComplexLog(z), [](Tensor part) { return part / 3; }));
    case Opcode::kCos:
      return ComplexCosh(TimesI(z));
    case Opcode::kCosh:
      return ComplexCosh(z);
    case Opcode::kExp:
      return ComplexExp(z);
    case Opcode::kExp2:
      return ComplexExp(Both(z, [](Tensor part) { return part * std::numbers::ln2; }));
    case Opcode::kLog2:
      return Both(ComplexLog(z), [](Tensor part) { return part * std::numbers::log2e; });
    case Opcode::kExpm1:
      return ComplexExpm1(z);
    case Opcode::kLog:
      return ComplexLog(z);
    case Opcode::kLog1p:
      return ComplexLog1p(z);
    case Opcode::kLogistic:
      return Divide(Real(z.re, 1), Real(z.re, 1) + ComplexExp({-z.re, -z.im}));
    case Opcode::kPower:
      return ComplexPower(z, operands[1]);
    case Opcode::kRsqrt:
      return ComplexRsqrt(z);
    case Opcode::kSign:
      return ComplexSign(z);
    case Opcode::kSin:
      return OverI(ComplexSinh(TimesI(z)));
    case Opcode::kSinh:
      return ComplexSinh(z);
    case Opcode::kSqrt:
      return ComplexSqrt(z);
    case Opcode::kTan:
      return OverI(ComplexTanh(TimesI(z)));
    case Opcode::kTanh:
      return ComplexTanh(z);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Parts> ExpandComplexFunction(Opcode opcode, std::vector<Parts> operands) {
  const auto converted = [](Parts z, ElementType type) {
    return Both(z, [&](Tensor part) { return Convert(part, type); });
  };
  const ElementType type = operands[0].re.type();
  for (Parts& operand : operands) operand = converted(operand, ElementType::kF64);
  const std::optional<Parts> result = ExpandWide(opcode, operands);
  if (!result) return std::nullopt;
  return converted(*result, type);
}

}  // namespace tenon
