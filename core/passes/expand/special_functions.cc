// Floats are computed in f64 and rounded once, so narrower results are all but exact.
#include "core/passes/expand/special_functions.h"

#include <cmath>

namespace tenon {
namespace {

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
    case Opcode::kAtan:
      return Atan2(x, SplatLike(x, 1));
    case Opcode::kPolygamma:
      return Polygamma(x, y, precision);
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
