#include <cmath>

#include "core/passes/complex/complex.h"
#include "core/passes/expand/special_functions.h"

namespace tenon {
namespace {

// Complex numbers are ordered by real part, then by imaginary part.
Tensor CompareParts(Comparison direction, Parts a, Parts b) {
  const Tensor same_real = Eq(a.re, b.re);
  return Select(same_real, Compare(direction, a.im, b.im), Compare(direction, a.re, b.re));
}

Parts Larger(Parts a, Parts b) { return Choose(CompareParts(Comparison::kGe, a, b), a, b); }
Parts Smaller(Parts a, Parts b) { return Choose(CompareParts(Comparison::kLe, a, b), a, b); }

Parts ConvertParts(Parts x, ElementType type) {
  const Tensor re = Convert(x.re, ComponentType(type));
  if (!IsComplex(type)) return {re};
  return {re, x.im ? Convert(x.im, re.type()) : SplatLike(re, 0)};
}

}  // namespace

Parts Choose(Tensor condition, Parts a, Parts b) {
  return {Select(condition, a.re, b.re), Select(condition, a.im, b.im)};
}

// Large and small parts are scaled exactly, so that it overflows only if the result does.
Tensor Magnitude(Parts z) {
  const Tensor x = Abs(z.re);
  const Tensor y = Abs(z.im);
  const double limit = std::ldexp(1.0, FormatOf(x.type()).bias * 2 / 5);
  const Tensor size = x + y;
  const auto by_size = [&](double if_large) {
    return Select(Gt(size, limit), if_large,
                  Select(Lt(size, 1 / limit), 1 / if_large, SplatLike(size, 1)));
  };
  const Tensor scale = by_size(1 / (limit * limit));
  const Parts scaled = {x * scale, y * scale};
  const Tensor finite =
      Sqrt(scaled.re * scaled.re + scaled.im * scaled.im) * by_size(limit * limit);
  return Select(Eq(x, kInfinity) | Eq(y, kInfinity), kInfinity, finite);
}

// Smith's method.
Parts Divide(Parts a, Parts b) {
  const Tensor mostly_real = Ge(Abs(b.re), Abs(b.im));
  const Parts numerator = Choose(mostly_real, a, {a.im, -a.re});
  const Parts divisor = Choose(mostly_real, b, {b.im, -b.re});
  const Tensor ratio = divisor.im / divisor.re;
  const Parts turned = {numerator.re + numerator.im * ratio, numerator.im - numerator.re * ratio};
  const Tensor is_zero = Eq(b.re, 0) & Eq(b.im, 0);
  const Tensor scale = Select(is_zero, b.re, divisor.re + divisor.im * ratio);
  return Both(Choose(is_zero, a, turned), [&](Tensor part) { return part / scale; });
}

std::optional<Parts> ExpandComplexElementwise(const Op& op, const std::vector<Parts>& x) {
  switch (op.opcode) {
    case Opcode::kAbs:
      return Parts{Magnitude(x[0])};
    case Opcode::kAdd:
      return x[0] + x[1];
    case Opcode::kClamp:
      return Smaller(Larger(x[1], x[0]), x[2]);
    case Opcode::kCompare:
      return Parts{CompareParts(op.attrs.Enum<Comparison>(Attr::kComparisonDirection), x[0], x[1])};
    case Opcode::kComplex:
      return Parts{x[0].re, x[1].re};
    case Opcode::kConvert:
      return ConvertParts(x[0], op.shape().type);
    case Opcode::kDivide:
      return Divide(x[0], x[1]);
    case Opcode::kImag:
      return Parts{x[0].im};
    case Opcode::kMaximum:
      return Larger(x[0], x[1]);
    case Opcode::kMinimum:
      return Smaller(x[0], x[1]);
    case Opcode::kMultiply:
      return x[0] * x[1];
    case Opcode::kNegate:
      return Parts{-x[0].re, -x[0].im};
    case Opcode::kReal:
      return Parts{x[0].re};
    case Opcode::kSelect:
      return Choose(x[0].re, x[1], x[2]);
    case Opcode::kSubtract:
      return x[0] - x[1];
    default:
      return ExpandComplexFunction(op.opcode, x);
  }
}

}  // namespace tenon
