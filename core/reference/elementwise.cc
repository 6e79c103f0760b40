#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <numbers>

#include "core/reference/ops.h"
#include "core/reference/special_functions.h"

namespace tenon::reference {
namespace {

using enum Opcode;

Real IntegerToReal(ElementType type, int64_t value) {
  return IsSigned(type) ? static_cast<Real>(value) : static_cast<uint64_t>(value);
}

int64_t Saturate(ElementType type, Real value) {
  if (std::isnan(value)) return 0;
  const Real limit = std::ldexp(Real{1}, BitWidth(type) - (IsSigned(type) ? 1 : 0));
  value = std::clamp(std::trunc(value), IsSigned(type) ? -limit : 0, limit - 1);
  return value < 0 ? static_cast<int64_t>(value) : Wrap(type, static_cast<uint64_t>(value));
}

// Complex numbers are ordered by their real parts first.
std::partial_ordering Order(ElementType type, const Scalar& a, const Scalar& b) {
  if (!IsFloat(ComponentType(type))) {
    return IntegerToReal(type, a.integer) <=> IntegerToReal(type, b.integer);
  }
  const std::partial_ordering real = a.number.real() <=> b.number.real();
  return std::is_eq(real) ? a.number.imag() <=> b.number.imag() : real;
}

bool Compare(const Op& op, const Scalar& a, const Scalar& b) {
  const ElementType type = op.operands[0].type();
  const std::partial_ordering order = op.attrs.Bool(Attr::kTotalOrder) && IsFloat(type)
                                          ? CompareTotally(type, a, b) <=> 0
                                          : Order(type, a, b);
  switch (op.attrs.Enum<Comparison>(Attr::kComparisonDirection)) {
    case Comparison::kEq:
      return std::is_eq(order);
    case Comparison::kNe:
      return std::is_neq(order);
    case Comparison::kGe:
      return std::is_gteq(order);
    case Comparison::kGt:
      return std::is_gt(order);
    case Comparison::kLe:
      return std::is_lteq(order);
    case Comparison::kLt:
      break;
  }
  return std::is_lt(order);
}

Scalar Extreme(Opcode opcode, ElementType type, const Scalar& a, const Scalar& b) {
  if (IsFloat(type) && std::isnan(a.number.real())) return a;
  if (IsFloat(type) && std::isnan(b.number.real())) return b;
  const std::partial_ordering order =
      IsFloat(type) ? CompareTotally(type, a, b) <=> 0 : Order(type, a, b);
  return (opcode == kMinimum ? std::is_lteq(order) : std::is_gteq(order)) ? a : b;
}

uint64_t IntegerPower(ElementType type, int64_t base, int64_t exponent) {
  if (IsSigned(type) && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t product = 1;
  uint64_t square = base;
  for (uint64_t rest = exponent; rest != 0; rest /= 2, square *= square) {
    if (rest % 2 == 1) product *= square;
  }
  return product;
}

// The result's low bits.
std::optional<uint64_t> OnIntegers(Opcode opcode, ElementType type, int64_t a, int64_t b) {
  const int width = BitWidth(type);
  const uint64_t x = ToBits(type, {a});
  const uint64_t y = ToBits(type, {b});
  const bool is_negative = IsSigned(type) && a < 0;
  switch (opcode) {
    case kAbs:
      return is_negative ? -x : x;
    case kNegate:
      return -x;
    case kSign:
      return is_negative ? -1 : x != 0;
    case kNot:
      return ~x;
    case kPopcount:
      return std::popcount(x);
    case kCountLeadingZeros:
      return std::countl_zero(x) - (64 - width);
    case kAdd:
      return type == ElementType::kBool ? x | y : x + y;
    case kSubtract:
      return x - y;
    case kMultiply:
      return x * y;
    case kMultiplyHigh:
      return IsSigned(type) ? static_cast<uint64_t>((__int128_t{a} * b) >> width)
                            : static_cast<uint64_t>((__uint128_t{x} * y) >> width);
    case kDivide:
      if (y == 0) return -1;
      return !IsSigned(type) ? x / y : b == -1 ? -x : a / b;
    case kRemainder:
      if (y == 0) return x;
      return !IsSigned(type) ? x % y : b == -1 ? 0 : a % b;
    case kPower:
      return IntegerPower(type, a, b);
    case kAnd:
      return x & y;
    case kOr:
      return x | y;
    case kXor:
      return x ^ y;
    case kShiftLeft:
      return y < width ? x << y : 0;
    case kShiftRightLogical:
      return y < width ? x >> y : 0;
    case kShiftRightArithmetic:
      return Wrap(IntegerType(width, /*is_signed=*/true), x) >> std::min<uint64_t>(y, 63);
    default:
      return std::nullopt;
  }
}

// The ops that are written alike for real and complex numbers of any precision.
template <typename T>
std::optional<T> Arithmetic(Opcode opcode, T a, T b) {
  switch (opcode) {
    case kNegate:
      return -a;
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kSqrt:
      return std::sqrt(a);
    default:
      return std::nullopt;
  }
}

template <typename T>
std::optional<T> Function(Opcode opcode, T a, T b) {
  switch (opcode) {
    case kAbs:
      return std::abs(a);
    case kReal:
      return std::real(a);
    case kImag:
      return std::imag(a);
    case kRsqrt:
      return Real{1} / std::sqrt(a);
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kLogistic:
      return Real{1} / (Real{1} + std::exp(-a));
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kTan:
      return std::tan(a);
    case kTanh:
      return std::tanh(a);
    case kExp2:
      return std::pow(Real{2}, a);
    case kLog2:
      return std::log(a) / std::numbers::ln2_v<Real>;
    case kAcos:
      return std::acos(a);
    case kAcosh:
      return std::acosh(a);
    case kAsin:
      return std::asin(a);
    case kAsinh:
      return std::asinh(a);
    case kAtan:
      return std::atan(a);
    case kAtanh:
      return std::atanh(a);
    case kCosh:
      return std::cosh(a);
    case kSinh:
      return std::sinh(a);
    case kPower:
      return b == T{0} ? T{1} : std::pow(a, b);
    default:
      return Arithmetic(opcode, a, b);
  }
}

std::optional<Real> OnReals(Opcode opcode, Real a, Real b) {
  switch (opcode) {
    case kSign:
      return a == 0 || std::isnan(a) ? a : std::copysign(Real{1}, a);
    case kCeil:
      return std::ceil(a);
    case kFloor:
      return std::floor(a);
    case kRoundAway:
      return std::round(a);
    case kRoundEven:
      return std::nearbyint(a);
    case kCbrt:
      return std::cbrt(a);
    case kExpm1:
      return std::expm1(a);
    case kLog1p:
      return std::log1p(a);
    case kErf:
      return std::erf(a);
    case kErfc:
      return std::erfc(a);
    case kErfInv:
      return ErfInv(a);
    case kLgamma:
      return std::lgamma(a);
    case kDigamma:
      return Digamma(a);
    case kBesselI1e:
      return BesselI1e(a);
    case kPolygamma:
      return Polygamma(a, b);
    case kZeta:
      return Zeta(a, b);
    case kAtan2:
      return std::atan2(a, b);
    case kRemainder:
      return std::fmod(a, b);
    default:
      return Function(opcode, a, b);
  }
}

std::optional<Complex> OnComplex(Opcode opcode, Complex a, Complex b) {
  constexpr Complex kI = {0, 1};
  const Real x = a.real();
  const Real y = a.imag();
  switch (opcode) {
    case kSign:
      if (std::isnan(x) || std::isnan(y)) return Complex(kNan, kNan);
      return a == Real{0} ? a : a / std::abs(a);
    case kCbrt:
      return std::polar(std::cbrt(std::abs(a)), std::arg(a) / 3);
    case kExpm1:
      return Complex(std::expm1(x) * std::cos(y) - 2 * std::sin(y / 2) * std::sin(y / 2),
                     std::exp(x) * std::sin(y));
    case kLog1p:
      if (std::abs(a) > 0.5) return std::log(Real{1} + a);
      return Complex(std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x));
    case kAtan2:
      return -kI * std::log((b + kI * a) / std::sqrt(a * a + b * b));
    default:
      return Function(opcode, a, b);
  }
}

Real NextAfter(ElementType type, Real from, Real to) {
  if (std::isnan(from) || std::isnan(to)) return kNan;
  if (from == to) return to;
  const uint64_t unit = type == ElementType::kTF32 ? 1 << 13 : 1;
  const uint64_t bits = ToBits(type, {.number = std::abs(from)});
  const bool grows = from == 0 || (from < to) == (from > 0);
  return std::copysign(FromBits(type, grows ? bits + unit : bits - unit).number.real(),
                       from == 0 ? to : from);
}

Real Fma(const Context& context, ElementType type, Real a, Real b, Real c) {
  if (context.rounding == Rounding::kNone) return std::fma(a, b, c);
  if (type == ElementType::kF32) return std::fmaf(a, b, c);
  return type == ElementType::kF64
             ? ::fma(static_cast<double>(a), static_cast<double>(b), static_cast<double>(c))
             : std::fma(a, b, c);
}

Real ReducePrecision(const Op& op, Real value) {
  const FloatFormat format = FormatOf(op.shape().type);
  const int64_t mantissa_bits = op.attrs.Int(Attr::kMantissaBits);
  const int64_t exponent_bits = op.attrs.Int(Attr::kExponentBits);
  if (std::isnan(value) && mantissa_bits == 0) return HUGE_VALL;
  if (!std::isfinite(value) || value == 0) return value;
  if (mantissa_bits < format.mantissa_bits) {
    const int exponent = std::max(std::ilogb(value), 1 - format.bias);
    const int scale = static_cast<int>(mantissa_bits) - exponent;
    // With no mantissa bits, the last bit of the encoding, which decides a tie, is the exponent's.
    const Real scaled = std::ldexp(value, scale);
    const bool tie_goes_down =
        mantissa_bits == 0 && std::abs(scaled) == 1.5 && (exponent + format.bias) % 2 == 0;
    value = std::ldexp(tie_goes_down ? std::trunc(scaled) : std::nearbyint(scaled), -scale);
  }
  if (exponent_bits >= format.exponent_bits || value == 0) return value;
  const int bias = (1 << (exponent_bits - 1)) - 1;
  if (std::ilogb(value) > bias) return std::copysign(HUGE_VALL, value);
  return std::ilogb(value) <= -bias ? std::copysign(Real{0}, value) : value;
}

std::optional<Complex> OnNumbers(const Context& context, const Op& op, Complex a, Complex b) {
  const ElementType type = op.operands[0].type();
  if (op.opcode == kComplex) return Complex(a.real(), b.real());
  if (op.opcode == kReducePrecision) return ReducePrecision(op, a.real());
  if (op.opcode == kNextAfter) return NextAfter(type, a.real(), b.real());
  if (IsComplex(type)) return OnComplex(op.opcode, a, b);
  // A Real has too few bits beyond a double's for rounding twice to be harmless.
  if (type == ElementType::kF64 && context.rounding != Rounding::kNone) {
    const auto exact =
        Arithmetic(op.opcode, static_cast<double>(a.real()), static_cast<double>(b.real()));
    if (exact) return *exact;
  }
  return OnReals(op.opcode, a.real(), b.real());
}

}  // namespace

Scalar ConvertScalar(const Scalar& value, ElementType from, ElementType to) {
  const bool from_integer = !IsFloat(ComponentType(from));
  if (to == ElementType::kBool) return {value.integer != 0 || value.number.real() != 0};
  if (IsInteger(to)) {
    return {from_integer ? Wrap(to, value.integer) : Saturate(to, value.number.real())};
  }
  if (from_integer) return {.number = IntegerToReal(from, value.integer)};
  return {.number = IsComplex(to) ? value.number : value.number.real()};
}

int CompareTotally(ElementType type, const Scalar& a, const Scalar& b) {
  const Real x = a.number.real();
  const Real y = b.number.real();
  if (std::signbit(x) != std::signbit(y)) return std::signbit(x) ? -1 : 1;
  if (std::isnan(x) || std::isnan(y)) {
    return (std::isnan(x) - std::isnan(y)) * (std::signbit(x) ? -1 : 1);
  }
  const std::partial_ordering order = Order(type, a, b);
  return std::is_gt(order) - std::is_lt(order);
}

std::optional<Scalar> EvaluateElement(const Context& context, const Op& op, const Scalars& x) {
  const ElementType type = op.operands[0].type();
  const ElementType result_type = op.shape().type;
  const Scalar& a = x.front();
  const Scalar& b = x.back();
  switch (op.opcode) {
    case kConvert: {
      const Scalar converted = ConvertScalar(a, type, result_type);
      if (!IsFloat(ComponentType(result_type))) return converted;
      return Context{Rounding::kToType}.Rounded(result_type, converted.number);
    }
    case kCompare:
      return Scalar{Compare(op, a, b)};
    case kIsFinite:
      return Scalar{std::isfinite(a.number.real())};
    case kFma:
      return context.Rounded(
          type, Fma(context, type, a.number.real(), x[1].number.real(), b.number.real()));
    case kSelect:
      return a.integer != 0 ? x[1] : b;
    case kMaximum:
    case kMinimum:
      return Extreme(op.opcode, type, a, b);
    case kClamp:
      return Extreme(kMinimum, type, Extreme(kMaximum, type, x[1], a), b);
    default:
      break;
  }
  if (IsFloat(ComponentType(type))) {
    const std::optional<Complex> number = OnNumbers(context, op, a.number, b.number);
    return number ? std::optional(context.Rounded(result_type, *number)) : std::nullopt;
  }
  const std::optional<uint64_t> bits = OnIntegers(op.opcode, type, a.integer, b.integer);
  return bits ? std::optional(Scalar{Wrap(type, *bits)}) : std::nullopt;
}

}  // namespace tenon::reference
