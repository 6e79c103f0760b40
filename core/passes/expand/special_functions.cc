// Floats are computed in f64 and rounded once, so narrower results are all but exact.
#include "core/passes/expand/special_functions.h"

#include <cmath>
#include <numbers>

namespace tenon {
namespace {

// Above this, x * x - 1 and x * x + 1 are x * x.
constexpr double kHuge = 0x1p30;
// Above this, exp(x) is close to overflow, though its half may not be.
constexpr double kLargeExponent = 709;

Tensor HalfOfLargeExp(Tensor x) {
  const Tensor root = Exp(x * 0.5);
  return root * 0.5 * root;
}

// For a narrower result, f64 has range and digits to spare, and one formula serves every argument.
Tensor NarrowSinh(Tensor x) {
  const Tensor grown = Expm1(Min(Abs(x), kLargeExponent));
  return CopySign(0.5 * (grown + grown / (grown + 1)), x);
}

Tensor NarrowCosh(Tensor x) {
  const Tensor grown = Exp(Abs(x));
  return 0.5 * grown + 0.5 / grown;
}

Tensor Acosh(Tensor x) {
  const Tensor above = x - 1;
  const Tensor usual = Log1p(above + Sqrt(above * (x + 1)));
  return Select(Lt(x, 1), kNan, Select(Gt(x, kHuge), Log(x) + std::numbers::ln2, usual));
}

Tensor Atanh(Tensor x) {
  const Tensor twice = 2 * Abs(x);
  const Tensor ratio = twice / (1 - Abs(x));
  return CopySign(0.5 * Log1p(Select(Lt(twice, 1), twice + ratio * Abs(x), ratio)), x);
}

Tensor BitsOf(Tensor x) { return Bitcast(x, IntegerType(BitWidth(x.type()), /*is_signed=*/false)); }
Tensor SignBit(Tensor bits) { return BitsLike(bits, uint64_t{1} << (BitWidth(bits.type()) - 1)); }

// `grows` says whether the magnitude does.
Tensor NextByBits(Tensor x, Tensor toward, Tensor grows, Tensor is_zero) {
  // The last digit of a tf32 is 13 bits up in its f32.
  const double unit = x.type() == ElementType::kTF32 ? 0x1p13 : 1;
  const Tensor bits = BitsOf(x);
  const Tensor sign = FormatOf(x.type()).has_sign ? SignBit(bits) : SplatLike(bits, 0);
  const Tensor least = (BitsOf(toward) & sign) | unit;
  return Bitcast(Select(is_zero, least, Select(grows, bits + unit, bits - unit)), x.type());
}

// For the types of 6 bits, a width that no integer has. They have no infinity.
Tensor NextBySpacing(Tensor x, Tensor toward, Tensor grows, Tensor is_zero) {
  const FloatFormat format = FormatOf(x.type());
  const Tensor size = Abs(Widened(x));
  const Tensor rises = grows | is_zero;
  // Below a power of two, the spacing is half of that above.
  const Tensor power = Bitcast(BitsOf(Select(rises, size, size * 0.999)) & 0x7f800000, size.type());
  const Tensor step =
      Max(power, std::ldexp(1, 1 - format.bias)) * std::ldexp(1, -format.mantissa_bits);
  const Tensor next = Select(rises, size + step, size - step);
  return Convert(Select(Lt(Select(is_zero, toward, x), 0), -next, next), x.type());
}

Tensor NextAfter(Tensor x, Tensor toward) {
  const Tensor wide = Widened(x);  // f8E8M0FNU has no zero to compare with.
  const auto step = BitWidth(x.type()) == 6 ? NextBySpacing : NextByBits;
  const Tensor next = step(x, toward, Eq(Lt(x, toward), Gt(wide, 0)), Eq(wide, 0));
  return Select(Ne(x, x) | Ne(toward, toward), x + toward, Select(Eq(x, toward), toward, next));
}

Tensor ShiftDown(Tensor x, int bits) { return Shift(Opcode::kShiftRightLogical, x, bits); }

Tensor MultiplyHigh(Tensor a, Tensor b) {
  const ElementType type = a.type();
  if (const int width = BitWidth(type); width < 64) {
    const ElementType wide = IntegerType(2 * width, IsSigned(type));
    return Convert(ShiftDown(Convert(a, wide) * Convert(b, wide), width), type);
  }
  const auto low = [](Tensor x) { return x & 0xFFFFFFFF; };
  const auto high = [](Tensor x) { return ShiftDown(x, 32); };
  const Tensor middle = high(a) * low(b) + high(low(a) * low(b));
  const Tensor product = high(a) * high(b) + high(middle) + high(low(a) * high(b) + low(middle));
  if (!IsSigned(type)) return product;
  return product - Select(Ge(a, 0), 0, b) - Select(Ge(b, 0), 0, a);
}

std::optional<Tensor> ExpandWide(Opcode opcode, Tensor x, Tensor y, bool is_narrow) {
  const double precision = is_narrow ? 1e-9 : 1e-17;
  switch (opcode) {
    case Opcode::kAcos:
      return Atan2(Sqrt((1 - x) * (1 + x)), x);
    case Opcode::kAcosh:
      return Acosh(x);
    case Opcode::kAsin:
      return Atan2(x, Sqrt((1 - x) * (1 + x)));
    case Opcode::kAsinh:
      return Asinh(x);
    case Opcode::kAtan:
      return Atan2(x, SplatLike(x, 1));
    case Opcode::kAtanh:
      return Atanh(x);
    case Opcode::kBesselI1e:
      return BesselI1e(x, precision);
    case Opcode::kCosh:
      return is_narrow ? NarrowCosh(x) : Cosh(x);
    case Opcode::kDigamma:
      return Digamma(x);
    case Opcode::kErfc:
      return is_narrow ? NarrowErfc(x, precision) : Erfc(x, precision);
    case Opcode::kErfInv:
      return ErfInv(x, precision);
    case Opcode::kLgamma:
      return Lgamma(x, precision);
    case Opcode::kPolygamma:
      return Polygamma(x, y, precision);
    case Opcode::kSinh:
      return is_narrow ? NarrowSinh(x) : Sinh(x);
    case Opcode::kZeta:
      return Zeta(x, y, precision);
    default:
      return std::nullopt;
  }
}

}  // namespace

Tensor CopySign(Tensor x, Tensor sign) {
  return Bitcast(BitsOf(Abs(x)) | (BitsOf(sign) & SignBit(BitsOf(sign))), x.type());
}

Tensor Sinh(Tensor x) {
  const Tensor grown = Expm1(Abs(x));
  const Tensor shrunk = grown / (grown + 1);
  const Tensor twice = Select(Lt(Abs(x), 1), 2 * grown - grown * shrunk, grown + shrunk);
  return CopySign(Select(Gt(Abs(x), kLargeExponent), HalfOfLargeExp(Abs(x)), 0.5 * twice), x);
}

Tensor Cosh(Tensor x) {
  const Tensor grown = Exp(Abs(x));
  return Select(Gt(Abs(x), kLargeExponent), HalfOfLargeExp(Abs(x)), 0.5 * grown + 0.5 / grown);
}

Tensor Asinh(Tensor x) {
  const Tensor square = x * x;
  const Tensor usual = Log1p(Abs(x) + square / (1 + Sqrt(1 + square)));
  return CopySign(Select(Gt(Abs(x), kHuge), Log(Abs(x)) + std::numbers::ln2, usual), x);
}

std::optional<Tensor> ExpandSpecialFunction(Opcode opcode, const Tensors& operands,
                                            const Target& target) {
  if (opcode == Opcode::kMultiplyHigh) return MultiplyHigh(operands[0], operands[1]);
  if (opcode == Opcode::kNextAfter) return NextAfter(operands[0], operands[1]);
  const ElementType type = operands[0].type();
  // JAX sends these two as they are to any device, and their formulas also work in f32.
  const bool stays_f32 = !target.has_f64 && type != ElementType::kF64 &&
                         (opcode == Opcode::kZeta || opcode == Opcode::kPolygamma);
  Tensors wide;
  for (const Tensor operand : operands) {
    wide.push_back(Convert(operand, stays_f32 ? ElementType::kF32 : ElementType::kF64));
  }
  const auto result = ExpandWide(opcode, wide.front(), wide.back(), type != ElementType::kF64);
  return result ? std::optional(Convert(*result, type)) : std::nullopt;
}

}  // namespace tenon
