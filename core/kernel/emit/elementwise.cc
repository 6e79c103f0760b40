#include "core/kernel/emit/elementwise.h"

#include <algorithm>
#include <cmath>

#include "core/kernel/math/division.h"
#include "core/kernel/math/float_ops.h"
#include "core/kernel/math/functions.h"
#include "core/kernel/math/narrow_float.h"

namespace tenon {
namespace {

using enum ElementType;
using math::Abs;
using math::BitsOf;
using math::FlipSign;
using math::Negate;
using math::Select;
using math::SignBit;

bool IsNarrowInteger(ElementType type) { return IsInteger(type) && BitWidth(type) < 8; }

bool HasIeeeSpecials(ElementType type) {
  return FormatOf(type).specials == FloatFormat::Specials::kIeee;
}

// A device's own f16 conversions may change a NaN, so they serve arithmetic alone. Loads decode
// exactly, and that code is dropped if nothing but arithmetic and stores uses it.
bool ConvertsNatively(Reg value, ElementType type) {
  return type == kF16 && value.code->target().converts_f16 && !value.code->ConstantBits(value);
}

Reg WidenHalf(Reg bits) {
  const Reg value = Cast(Bitcast(bits, kF16), kF32);
  bits.code->NoteHalf(value, bits);
  return value;
}

Reg ForArithmetic(Reg value) {
  const Reg bits = value.code->HalfOf(value);
  return bits ? WidenHalf(bits) : value;
}

// The low bits of an integer register as a value of `type`, whose register is as wide.
Reg Reinterpret(Reg value, ElementType type) {
  const Reg bits = Bitcast(value, RegisterType(type));
  if (!IsNarrowInteger(type)) return bits;
  const int unused = 8 - BitWidth(type);
  return IsSigned(type) ? bits << unused >> unused : bits & (0xff >> unused);
}

Reg AsSigned(Reg value, ElementType type) {
  return Reinterpret(value, IntegerType(BitWidth(type), /*is_signed=*/true));
}

Reg AsUnsigned(Reg value, ElementType type) {
  return Reinterpret(value, IntegerType(BitWidth(type), /*is_signed=*/false));
}

Reg Lowest(Code& code, ElementType type) {
  return code.Bits(RegisterType(type), IsSigned(type) ? ~uint64_t{0} << (BitWidth(type) - 1) : 0);
}

int ValueBits(ElementType integer_type) { return BitWidth(integer_type) - IsSigned(integer_type); }

Reg Highest(Code& code, ElementType type) {
  return code.Bits(RegisterType(type), ~uint64_t{0} >> (64 - ValueBits(type)));
}

// Whether a bf16 holds every value of the type, as it does those of quantized weights.
bool FitsBF16(ElementType type) {
  const FloatFormat wide = FormatOf(kBF16);
  if (IsInteger(type)) return ValueBits(type) <= wide.mantissa_bits + 1;
  return IsFloat(type) && FormatOf(type).exponent_bits < wide.exponent_bits &&
         FormatOf(type).mantissa_bits <= wide.mantissa_bits;
}

Reg SaturateToInteger(Reg x, ElementType type) {
  const double limit = std::ldexp(1.0, ValueBits(type));
  const Reg from_lowest = Max(x, IsSigned(type) ? -limit : 0);
  const Reg result =
      Select(Ge(x, limit), Highest(*x.code, type), Cast(from_lowest, RegisterType(type)));
  return IsSigned(type) ? Select(math::IsNan(x), 0, result) : result;
}

// Integers

// XLA's values: x / 0 has all bits set, x % 0 is x, and the lowest value / -1 wraps.
Reg DivideIntegers(Opcode opcode, Reg a, Reg b, ElementType type) {
  Reg is_special = Eq(b, 0);
  if (IsSigned(type)) is_special = is_special | (Eq(a, Lowest(*a.code, type)) & Eq(b, -1));
  const Reg divisor = Select(is_special, 1, b);
  return opcode == Opcode::kDivide ? Select(Eq(b, 0), -1, math::Quotient(a, divisor))
                                   : Select(Eq(b, 0), a, math::Remainder(a, divisor));
}

Reg Shift(Opcode opcode, Reg a, Reg b, ElementType type) {
  const Reg amount = AsUnsigned(b, type);
  const Reg limited = Min(amount, BitWidth(type) - 1);
  if (opcode == Opcode::kShiftRightArithmetic) {
    const Reg value = AsSigned(a, type);
    return value >> Bitcast(limited, value.type);
  }
  const Reg value = AsUnsigned(a, type);
  return Select(Eq(limited, amount),
                opcode == Opcode::kShiftLeft ? value << limited : value >> limited, 0);
}

// By repeated squaring. A negative exponent gives the reciprocal, truncated.
Reg IntegerPower(Reg base, Reg exponent, ElementType type) {
  Code& code = *base.code;
  const int lanes = std::max(base.lanes, exponent.lanes);
  const Reg product = code.Variable(code.Widen(ConstantLike(base, 1), lanes));
  const Reg square = code.Variable(base);
  code.For(code.Int(0), code.Int(ValueBits(type)), 1, [&](Reg bit) {
    const Reg factor = code.Get(square);
    const Reg is_set = Ne((exponent >> Cast(bit, exponent.type)) & 1, 0);
    code.Set(product, code.Get(product) * Select(is_set, factor, 1));
    code.Set(square, factor * factor);
  });
  if (!IsSigned(type)) return code.Get(product);
  return Select(Lt(exponent, 0) & Ne(base, 1) & Ne(base, -1), 0, code.Get(product));
}

// The result may have either signedness, and stray bits if the type is narrow.
Reg EmitInteger(Opcode opcode, Reg a, Reg b, ElementType type) {
  const auto count_bits = [&](TenonOpcode instruction) {
    const Reg bits = AsUnsigned(a, type);
    return a.code->Apply(instruction, bits.type, {bits});
  };
  switch (opcode) {
    case Opcode::kAbs:
      return IsSigned(type) ? Max(a, 0 - a) : a;
    case Opcode::kNegate:
      return 0 - a;
    case Opcode::kSign:
      return Min(IsSigned(type) ? Max(a, -1) : a, 1);
    case Opcode::kNot:
      return Not(a);
    case Opcode::kPopcount:
      return count_bits(TENON_OP_POPCOUNT);
    case Opcode::kCountLeadingZeros:
      return count_bits(TENON_OP_CLZ) - (BitWidth(a.type) - BitWidth(type));
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
    case Opcode::kRemainder:
      return DivideIntegers(opcode, a, b, type);
    case Opcode::kPower:
      return IntegerPower(a, b, type);
    case Opcode::kAnd:
      return a & b;
    case Opcode::kOr:
      return a | b;
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical:
      return Shift(opcode, a, b, type);
    default:
      return {};
  }
}

Reg EmitBool(Opcode opcode, Reg a, Reg b) {
  switch (opcode) {
    case Opcode::kNot:
      return Not(a);
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kAdd:
    case Opcode::kOr:
      return a | b;
    case Opcode::kAnd:
    case Opcode::kMultiply:
      return a & b;
    default:
      return {};
  }
}

// Floats

Reg RoundAway(Reg x) {
  const double just_below_half = 0.5 - std::ldexp(0.25, -math::MantissaBits(x));
  return FlipSign(Floor(Abs(x) + just_below_half), SignBit(x));
}

constexpr std::pair<Opcode, Reg (*)(Reg)> kMathFunctions[] = {
    {Opcode::kCbrt, math::Cbrt},
    {Opcode::kExp, math::Exp},
    {Opcode::kExp2, math::Exp2},
    {Opcode::kLog2, math::Log2},
    {Opcode::kExpm1, math::Expm1},
    {Opcode::kLog, math::Log},
    {Opcode::kLog1p, math::Log1p},
    {Opcode::kLogistic, math::Logistic},
    {Opcode::kTanh, math::Tanh},
    {Opcode::kErf, math::Erf},
    {Opcode::kSin, math::Sin},
    {Opcode::kCos, math::Cos},
    {Opcode::kTan, math::Tan},
    {Opcode::kAsin, math::Asin},
    {Opcode::kAcos, math::Acos},
    {Opcode::kSinh, math::Sinh},
    {Opcode::kCosh, math::Cosh},
    {Opcode::kAsinh, math::Asinh},
    {Opcode::kAcosh, math::Acosh},
    {Opcode::kAtanh, math::Atanh},
    {Opcode::kErfc, math::Erfc},
    {Opcode::kErfInv, math::ErfInv},
    {Opcode::kBesselI1e, math::BesselI1e},
    {Opcode::kLgamma, math::Lgamma},
    {Opcode::kDigamma, math::Digamma},
};

// The result is not yet rounded to a narrow type.
Reg EmitFloat(Opcode opcode, Reg a, Reg b) {
  for (const auto& [its_opcode, function] : kMathFunctions) {
    if (its_opcode == opcode) return function(a);
  }
  switch (opcode) {
    case Opcode::kAbs:
      return Abs(a);
    case Opcode::kNegate:
      return Negate(a);
    case Opcode::kSign:
      return Select(Gt(Abs(a), 0), FlipSign(ConstantLike(a, 1), SignBit(a)), a);
    case Opcode::kFloor:
      return Floor(a);
    case Opcode::kCeil:
      return Negate(Floor(Negate(a)));
    case Opcode::kRoundEven:
      return RoundEven(a);
    case Opcode::kRoundAway:
      return RoundAway(a);
    case Opcode::kReal:
      return a;
    case Opcode::kImag:
      return a.code->Widen(ConstantLike(a, 0), a.lanes);
    case Opcode::kSqrt:
      return Sqrt(a);
    case Opcode::kRsqrt:
      return 1 / Sqrt(a);
    case Opcode::kAtan2:
      return math::Atan2(a, b);
    case Opcode::kPower:
      return math::Pow(a, b);
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return a / b;
    case Opcode::kRemainder:
      return math::FloatRemainder(a, b);
    default:
      return {};
  }
}

Reg EmitReducePrecision(const Op& op, Reg x, ElementType type) {
  // Subnormals round by their place in the type's own bits, where that has an IEEE layout.
  const ElementType layout = HasIeeeSpecials(type) && type != kTF32 ? type : kF32;
  const Reg bits =
      math::ReducePrecision(BitsOf(ToStorage(x, layout)), FormatOf(layout),
                            op.attrs.Int(Attr::kExponentBits), op.attrs.Int(Attr::kMantissaBits));
  const Reg result = FromStorage(Bitcast(bits, StorageType(layout)), layout);
  return layout == type ? result : EmitConvert(result, layout, type);
}

// Ordering

bool IsConstantNumber(Reg x) {
  const auto bits = x.code->ConstantBits(x);
  return bits && !std::isnan(DecodeFloat(x.type, *bits));
}

bool IsConstant(Reg x, double value) {
  return x.code->ConstantBits(x) == EncodeFloat(x.type, value);
}

// MIN and MAX give their second operand on a tie or a NaN. Trying both orders and merging the bits
// therefore keeps any NaN and, of two zeros, the negative one.

Reg Minimum(Reg a, Reg b) {
  if (a.type == kBool) return a & b;
  if (!IsFloat(a.type)) return Min(a, b);
  if (IsConstantNumber(b)) std::swap(a, b);
  if (IsConstantNumber(a) && !IsConstant(a, -0.0)) return Min(a, b);
  return Bitcast(BitsOf(Min(a, b)) | BitsOf(Min(b, a)), a.type);
}

Reg Maximum(Reg a, Reg b) {
  if (a.type == kBool) return a | b;
  if (!IsFloat(a.type)) return Max(a, b);
  if (IsConstantNumber(b)) std::swap(a, b);
  if (IsConstant(a, 0.0)) return Max(a, b) + 0;  // Adding turns -0 into +0.
  if (IsConstantNumber(a)) return Max(a, b);
  const Reg all_but_a_lone_sign = (BitsOf(a) & BitsOf(b)) | Not(BitsOf(a, -0.0));
  return Bitcast((BitsOf(Max(a, b)) | BitsOf(Max(b, a))) & all_but_a_lone_sign, a.type);
}

// A number that compares as `value` should.
Reg ComparisonKey(Reg value, bool total_order) {
  if (value.type == kBool) return Cast(value, kI32);
  if (!total_order || !IsFloat(value.type)) return value;
  const Reg bits = AsSigned(value, value.type);
  return bits ^ ((bits >> (BitWidth(bits.type) - 1)) & Highest(*bits.code, bits.type));
}

Reg EmitCompare(const Op& op, Reg a, Reg b) {
  a = ComparisonKey(a, op.attrs.Bool(Attr::kTotalOrder));
  b = ComparisonKey(b, op.attrs.Bool(Attr::kTotalOrder));
  switch (op.attrs.Enum<Comparison>(Attr::kComparisonDirection)) {
    case Comparison::kEq:
      return Eq(a, b);
    case Comparison::kNe:
      return Ne(a, b);
    case Comparison::kGe:
      return Ge(a, b);
    case Comparison::kGt:
      return Gt(a, b);
    case Comparison::kLe:
      return Le(a, b);
    case Comparison::kLt:
      break;
  }
  return Lt(a, b);
}

// In f64, the product of narrow floats is exact and the sum all but never rounds twice.
Reg EmitFma(Reg a, Reg b, Reg c, ElementType type) {
  if (!IsNarrowFloat(type)) return tenon::Fma(a, b, c);
  constexpr ElementType kWide = ElementType::kF64;
  return EmitConvert(Cast(a, kWide) * Cast(b, kWide) + Cast(c, kWide), kWide, type);
}

Reg EmitArithmetic(Opcode opcode, Reg a, Reg b, ElementType type) {
  if (type == kBool) return EmitBool(opcode, a, b);
  if (IsInteger(type)) {
    const Reg bits = EmitInteger(opcode, a, b, type);
    return bits ? Reinterpret(bits, type) : bits;
  }
  const bool only_sets_sign = opcode == Opcode::kAbs || opcode == Opcode::kNegate;
  if (only_sets_sign && HasIeeeSpecials(type)) return EmitFloat(opcode, a, b);
  const Reg unrounded = EmitFloat(opcode, ForArithmetic(a), ForArithmetic(b));
  return unrounded ? EmitConvert(unrounded, type, type) : unrounded;
}

}  // namespace

ElementType RegisterType(ElementType type) {
  if (IsNarrowFloat(type)) return kF32;
  return IsNarrowInteger(type) ? IntegerType(8, IsSigned(type)) : type;
}

ElementType StorageType(ElementType type) {
  if (type != kBool && RegisterType(type) == type) return type;
  return IntegerType(8 * ByteSize(type), /*is_signed=*/false);
}

Reg FromStorage(Reg stored, ElementType type) {
  if (type == kBool) return Ne(stored, 0);
  if (!IsNarrowFloat(type)) return Reinterpret(stored, type);
  const Reg value = math::DecodeNarrow(Cast(stored, kU32), type);
  if (ConvertsNatively(stored, type)) stored.code->NoteHalf(value, stored);
  return value;
}

Reg ToStorage(Reg value, ElementType type) {
  if (IsNarrowInteger(type)) return AsUnsigned(value, type);
  if (const Reg bits = value.code->HalfOf(value); bits && type == kF16) return bits;
  return Cast(IsNarrowFloat(type) ? math::EncodeNarrow(value, type) : value, StorageType(type));
}

Reg EmitConvert(Reg value, ElementType from, ElementType to) {
  if (to == kBool) return from == kBool ? value : Ne(value, 0);
  if (from == kBool && IsFloat(to))
    value = Select(value, value.code->Number(RegisterType(to), 1), 0);
  value = ForArithmetic(value);
  if (value.type == kF32 && ConvertsNatively(value, to))
    return WidenHalf(Bitcast(Cast(value, kF16), kU16));
  if (to == kBF16 && FitsBF16(from)) return Cast(value, kF32);
  if (value.type == kF32 && to == kBF16 && value.code->target().converts_bf16 &&
      !value.code->ConstantBits(value)) {
    return FromStorage(Bitcast(Cast(value, kBF16), kU16), kBF16);
  }
  if (IsNarrowFloat(to)) return math::RoundToNarrow(value, to);
  if (IsFloat(from) && IsInteger(to)) return SaturateToInteger(value, to);
  return Reinterpret(Cast(value, RegisterType(to)), to);
}

Reg EmitElementwise(const Op& op, const Regs& operands) {
  const ElementType type = op.operands.front().type();
  const ElementType result_type = op.shape().type;
  const Reg a = operands.front();
  const Reg b = operands.back();
  switch (op.opcode) {
    case Opcode::kConvert:
      return EmitConvert(a, type, result_type);
    case Opcode::kBitcast:
      return FromStorage(Bitcast(ToStorage(a, type), StorageType(result_type)), result_type);
    case Opcode::kReducePrecision:
      return EmitReducePrecision(op, a, type);
    case Opcode::kIsFinite:
      return Lt(Abs(a), kInfinity);
    case Opcode::kCompare:
      return EmitCompare(op, a, b);
    case Opcode::kSelect:
      return Select(a, operands[1], b);
    case Opcode::kMinimum:
      return Minimum(a, b);
    case Opcode::kMaximum:
      return Maximum(a, b);
    case Opcode::kFma:
      return EmitFma(a, operands[1], b, type);
    case Opcode::kClamp:
      return Minimum(Maximum(a, operands[1]), b);
    default:
      return EmitArithmetic(op.opcode, a, b, type);
  }
}

}  // namespace tenon
