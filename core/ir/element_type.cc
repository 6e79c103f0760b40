#include "core/ir/element_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>

namespace tenon {
namespace {

using Specials = FloatFormat::Specials;

struct TypeInfo {
  const char* name;
  int bits;
  FloatFormat format = {};
};

// Indexed by ElementType.
constexpr TypeInfo kTypes[] = {
    {"invalid", 0},
    {"i1", 1},
    {"i2", 2},
    {"i4", 4},
    {"i8", 8},
    {"i16", 16},
    {"i32", 32},
    {"i64", 64},
    {"ui2", 2},
    {"ui4", 4},
    {"ui8", 8},
    {"ui16", 16},
    {"ui32", 32},
    {"ui64", 64},
    {"f16", 16, {5, 10, 15, Specials::kIeee, true}},
    {"bf16", 16, {8, 7, 127, Specials::kIeee, true}},
    {"tf32", 32, {8, 10, 127, Specials::kIeee, true}},
    {"f32", 32, {8, 23, 127, Specials::kIeee, true}},
    {"f64", 64, {11, 52, 1023, Specials::kIeee, true}},
    {"f8E3M4", 8, {3, 4, 3, Specials::kIeee, true}},
    {"f8E4M3", 8, {4, 3, 7, Specials::kIeee, true}},
    {"f8E4M3FN", 8, {4, 3, 7, Specials::kNanAllOnes, true}},
    {"f8E4M3FNUZ", 8, {4, 3, 8, Specials::kNanNegativeZero, true}},
    {"f8E4M3B11FNUZ", 8, {4, 3, 11, Specials::kNanNegativeZero, true}},
    {"f8E5M2", 8, {5, 2, 15, Specials::kIeee, true}},
    {"f8E5M2FNUZ", 8, {5, 2, 16, Specials::kNanNegativeZero, true}},
    {"f8E8M0FNU", 8, {8, 0, 127, Specials::kNanAllOnes, false}},
    {"f6E2M3FN", 6, {2, 3, 1, Specials::kNone, true}},
    {"f6E3M2FN", 6, {3, 2, 3, Specials::kNone, true}},
    {"f4E2M1FN", 4, {2, 1, 1, Specials::kNone, true}},
    {"complex<f32>", 64},
    {"complex<f64>", 128},
    {"!stablehlo.token", 0},
    {"f8E5M3FNU", 8, {5, 3, 15, Specials::kNanAllOnes, false}},
};
static_assert(std::size(kTypes) == static_cast<size_t>(kLastElementType) + 1);

const TypeInfo& InfoOf(ElementType type) { return kTypes[static_cast<int>(type)]; }

// The bits below the sign, all set.
uint64_t MagnitudeMask(const FloatFormat& format) {
  return (uint64_t{1} << (format.exponent_bits + format.mantissa_bits)) - 1;
}

uint64_t LargestFinite(const FloatFormat& format) {
  const uint64_t all_ones = MagnitudeMask(format);
  if (format.specials == Specials::kIeee) return all_ones - (uint64_t{1} << format.mantissa_bits);
  return format.specials == Specials::kNanAllOnes ? all_ones - 1 : all_ones;
}

// Rounds as if the exponent had no upper limit.
uint64_t RoundMagnitude(const FloatFormat& format, double magnitude) {
  const int min_exponent = (format.has_zero() ? 1 : 0) - format.bias;
  const int exponent = std::max(std::ilogb(magnitude), min_exponent);
  auto significand =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  // The leading bit carries into the exponent field, unless the format has no subnormals.
  if (!format.has_zero() && significand > 0) --significand;
  return (static_cast<uint64_t>(exponent - min_exponent) << format.mantissa_bits) + significand;
}

uint64_t EncodeNarrow(const FloatFormat& format, double value) {
  const uint64_t all_ones = MagnitudeMask(format);
  if ((!format.has_sign && value < 0) || (!format.has_zero() && value == 0)) return all_ones;
  const uint64_t sign_bit = format.has_sign ? all_ones + 1 : 0;
  const uint64_t sign = std::signbit(value) ? sign_bit : 0;
  const uint64_t largest = LargestFinite(format);
  if (std::isfinite(value)) {
    const uint64_t magnitude = RoundMagnitude(format, std::fabs(value));
    if (magnitude == 0 && format.specials == Specials::kNanNegativeZero) return 0;
    if (magnitude <= largest) return sign | magnitude;
  }
  switch (format.specials) {
    case Specials::kIeee: {
      const uint64_t quiet = std::isnan(value) ? uint64_t{1} << (format.mantissa_bits - 1) : 0;
      return sign | (largest + 1) | quiet;
    }
    case Specials::kNanAllOnes:
      return sign | all_ones;
    case Specials::kNanNegativeZero:
      return sign_bit;
    case Specials::kNone:
      break;
  }
  // With no NaN to give, do as ml_dtypes does: a zero of the opposite sign.
  return std::isnan(value) ? sign ^ sign_bit : sign | largest;
}

double DecodeNarrow(const FloatFormat& format, uint64_t bits) {
  const uint64_t magnitude = bits & MagnitudeMask(format);
  const bool negative = format.has_sign && (bits & (MagnitudeMask(format) + 1)) != 0;
  if (negative && magnitude == 0 && format.specials == Specials::kNanNegativeZero) return kNan;
  const uint64_t leading_bit = uint64_t{1} << format.mantissa_bits;
  const uint64_t mantissa = magnitude & (leading_bit - 1);
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const int scale = -format.bias - format.mantissa_bits;
  double value = 0;
  if (magnitude > LargestFinite(format)) {
    const bool infinite = format.specials == Specials::kIeee && mantissa == 0;
    value = infinite ? kInfinity : kNan;
  } else if (exponent == 0 && format.has_zero()) {
    value = std::ldexp(static_cast<double>(mantissa), 1 + scale);
  } else {
    value = std::ldexp(static_cast<double>(leading_bit | mantissa), exponent + scale);
  }
  return negative ? -value : value;
}

}  // namespace

int BitWidth(ElementType type) { return InfoOf(type).bits; }

int ByteSize(ElementType type) { return (BitWidth(type) + 7) / 8; }

const char* TypeName(ElementType type) { return InfoOf(type).name; }

std::optional<ElementType> TypeNamed(absl::string_view name) {
  for (size_t i = 1; i < std::size(kTypes); ++i) {
    if (name == kTypes[i].name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

ElementType IntegerType(int bits, bool is_signed) {
  for (size_t i = 0; i < std::size(kTypes); ++i) {
    const auto type = static_cast<ElementType>(i);
    if (kTypes[i].bits == bits && (is_signed ? IsSigned(type) : IsUnsigned(type))) return type;
  }
  return ElementType::kInvalid;
}

ElementType ComponentType(ElementType type) {
  if (type == ElementType::kC64) return ElementType::kF32;
  return type == ElementType::kC128 ? ElementType::kF64 : type;
}

ElementType ComplexType(ElementType component) {
  if (component == ElementType::kF32) return ElementType::kC64;
  return component == ElementType::kF64 ? ElementType::kC128 : ElementType::kInvalid;
}

FloatFormat FormatOf(ElementType float_type) { return InfoOf(float_type).format; }

double DecodeFloat(ElementType type, uint64_t bits) {
  if (type == ElementType::kF64) return std::bit_cast<double>(bits);
  if (BitWidth(type) == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return DecodeNarrow(FormatOf(type), bits);
}

uint64_t EncodeFloat(ElementType type, double value) {
  if (type == ElementType::kF64) return std::bit_cast<uint64_t>(value);
  if (type == ElementType::kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  const FloatFormat format = FormatOf(type);
  const uint64_t bits = EncodeNarrow(format, value);
  if (type != ElementType::kTF32) return bits;
  return bits << (FormatOf(ElementType::kF32).mantissa_bits - format.mantissa_bits);
}

}  // namespace tenon
