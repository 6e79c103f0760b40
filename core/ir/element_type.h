// Element types and their encodings.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "absl/strings/string_view.h"

namespace tenon {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Numbered like TenonType, whose comment says how each is stored.
// clang-format off
enum class ElementType : uint8_t {
  kInvalid, kBool,
  kI2, kI4, kI8, kI16, kI32, kI64,
  kU2, kU4, kU8, kU16, kU32, kU64,
  kF16, kBF16, kTF32, kF32, kF64,
  kF8E3M4, kF8E4M3, kF8E4M3FN, kF8E4M3FNUZ, kF8E4M3B11FNUZ, kF8E5M2, kF8E5M2FNUZ, kF8E8M0FNU,
  kF6E2M3FN, kF6E3M2FN, kF4E2M1FN,
  kC64, kC128, kToken,
  kF8E5M3FNU,
};
// clang-format on
constexpr ElementType kLastElementType = ElementType::kF8E5M3FNU;

constexpr bool IsSigned(ElementType t) { return t >= ElementType::kI2 && t <= ElementType::kI64; }
constexpr bool IsUnsigned(ElementType t) { return t >= ElementType::kU2 && t <= ElementType::kU64; }
constexpr bool IsInteger(ElementType t) { return IsSigned(t) || IsUnsigned(t); }
constexpr bool IsFloat(ElementType t) {
  return (t >= ElementType::kF16 && t <= ElementType::kF4E2M1FN) || t == ElementType::kF8E5M3FNU;
}
constexpr bool IsNarrowFloat(ElementType t) {
  return IsFloat(t) && t != ElementType::kF32 && t != ElementType::kF64;
}
constexpr bool IsComplex(ElementType t) {
  return t == ElementType::kC64 || t == ElementType::kC128;
}

int BitWidth(ElementType type);  // 1 for bool, 4 for i4, 32 for tf32.
int ByteSize(ElementType type);  // In memory; 0 for a token.

// StableHLO's spelling: "i1", "ui8", "complex<f32>".
const char* TypeName(ElementType type);
std::optional<ElementType> TypeNamed(absl::string_view name);

ElementType IntegerType(int bits, bool is_signed);  // kInvalid if there is none.
ElementType ComponentType(ElementType type);        // Of a complex type; others are their own.
ElementType ComplexType(ElementType component);     // kInvalid if there is none.

struct FloatFormat {
  enum class Specials : uint8_t {
    kIeee,             // The top exponent holds infinities and NaNs.
    kNanAllOnes,       // No infinity; NaN has every exponent and mantissa bit set.
    kNanNegativeZero,  // No infinity and no -0, whose bits are the NaN.
    kNone,             // Finite values only; overflow saturates.
  };
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
  bool has_sign;

  // f8E8M0FNU, which is an exponent alone, has no zero and no subnormals.
  bool has_zero() const { return mantissa_bits > 0; }
};
FloatFormat FormatOf(ElementType float_type);

// Between a float type's bits in memory and numbers. Encoding rounds to nearest even.
double DecodeFloat(ElementType type, uint64_t bits);
uint64_t EncodeFloat(ElementType type, double value);

}  // namespace tenon
