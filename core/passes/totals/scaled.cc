#include "core/passes/totals/scaled.h"

#include <cmath>

#include "core/target/accuracy.h"

namespace tenon {
namespace {

// The exponent field of a float, in place, or the larger of those of a complex number.
Tensor ExponentField(Tensor x) {
  if (IsComplex(x.type())) return Max(ExponentField(RealPart(x)), ExponentField(ImaginaryPart(x)));
  const FloatFormat format = FormatOf(x.type());
  return Bitcast(x, IntegerType(BitWidth(x.type()), /*is_signed=*/true)) &
         std::ldexp(2 * format.bias + 1, format.mantissa_bits);
}

// `x` times the power of two that has this exponent field.
Tensor TimesPower(Tensor x, Tensor field) {
  if (!IsComplex(x.type())) return x * Bitcast(field, x.type());
  return Apply(Opcode::kComplex,
               {TimesPower(RealPart(x), field), TimesPower(ImaginaryPart(x), field)});
}

// Brings a real value near 1: below 4, and a subnormal one above the type's epsilon. A complex one
// goes as high as a product of two allows, which leaves the most room for its smaller component.
// It multiplies, so zeros, infinities and NaNs need no case of their own.
Scaled Normalize(const Scaled& x) {
  const FloatFormat format = FormatOf(ComponentType(x.value.type()));
  const double unit = std::ldexp(1, format.mantissa_bits);
  Tensor field = Min(ExponentField(x.value), (2 * format.bias - 1) * unit);
  if (IsComplex(x.value.type())) {
    const int height = format.bias / 2 - 2;
    field = Max(field - height * unit, 0);
  }
  const Tensor taken = Shift(Opcode::kShiftRightLogical, field, format.mantissa_bits) - format.bias;
  const Tensor inverse = 2 * format.bias * unit - field;
  return {TimesPower(x.value, inverse), x.exponent + Convert(taken, x.exponent.type()),
          x.error ? TimesPower(x.error, inverse) : Tensor{}};
}

// What the rounding of a + b loses, by Knuth's two-sum.
Tensor ErrorOfSum(Tensor a, Tensor b) {
  const Tensor sum = a + b;
  const Tensor share_of_b = sum - a;
  return (a - (sum - share_of_b)) + (b - share_of_b);
}

// The same for a * b. A complex product is the plain formula.
Tensor ErrorOfProduct(Tensor a, Tensor b) {
  if (!IsComplex(a.type())) return Apply(Opcode::kFma, {a, b, -(a * b)});
  const auto of_two = [](Tensor p, Tensor q, Tensor r, Tensor s) {
    return ErrorOfSum(p * q, r * s) + (ErrorOfProduct(p, q) + ErrorOfProduct(r, s));
  };
  return Apply(Opcode::kComplex,
               {of_two(RealPart(a), RealPart(b), -ImaginaryPart(a), ImaginaryPart(b)),
                of_two(RealPart(a), ImaginaryPart(b), ImaginaryPart(a), RealPart(b))});
}

// The error of an infinity is NaN, and that of a zero must leave its sign alone.
Tensor Corrected(Tensor value, Tensor error) {
  if (!IsComplex(value.type())) return Select(Gt(Abs(error), 0), value + error, value);
  return Apply(Opcode::kComplex, {Corrected(RealPart(value), RealPart(error)),
                                  Corrected(ImaginaryPart(value), ImaginaryPart(error))});
}

}  // namespace

// Blocks do not help a product: each multiplication adds its relative error, and with similar
// factors those errors lean one way.
std::vector<ElementType> Scaled::PartTypes(ElementType type, int64_t factors) {
  if (ComponentType(type) == ElementType::kF64) return {type, ElementType::kI64};
  const ElementType value = IsNarrowFloat(type) ? ElementType::kF32 : type;
  // No f32 has an exponent beyond 2^8 either way.
  const ElementType exponent = factors < INT32_MAX >> 8 ? ElementType::kI32 : ElementType::kI64;
  if (factors <= kMaxRoundingChain) return {value, exponent};
  return {value, exponent, value};
}

Scaled Scaled::FromParts(std::span<const Tensor> parts) {
  return {parts[0], parts[1], parts.size() > 2 ? parts[2] : Tensor{}};
}

Tensors Scaled::Parts() const {
  return error ? Tensors{value, exponent, error} : Tensors{value, exponent};
}

// By two powers, of which only the second can round. A value that needs neither keeps its bits.
Tensor Scaled::Rounded() const {
  const ElementType real = ComponentType(value.type());
  const FloatFormat format = FormatOf(real);
  const Tensor corrected = error ? Corrected(value, error) : value;
  const Scaled normal = Normalize({corrected, exponent});
  const int limit = 2 * (format.bias - 1);
  const Tensor whole = Convert(Min(Max(normal.exponent, -limit), limit),
                               IntegerType(BitWidth(real), /*is_signed=*/true));
  const Tensor half = Shift(Opcode::kShiftRightArithmetic, whole, 1);
  Tensor result = normal.value;
  for (const Tensor part : {half, whole - half}) {
    result =
        TimesPower(result, Shift(Opcode::kShiftLeft, part + format.bias, format.mantissa_bits));
  }
  return Select(Eq(exponent, 0), corrected, result);
}

Scaled operator*(const Scaled& a, const Scaled& b) {
  const Scaled x = Normalize(a);
  const Scaled y = Normalize(b);
  Scaled product = {x.value * y.value, x.exponent + y.exponent};
  if (x.error) {
    product.error =
        x.error * (y.value + y.error) + (x.value * y.error + ErrorOfProduct(x.value, y.value));
  }
  return product;
}

}  // namespace tenon
