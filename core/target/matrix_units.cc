#include "core/target/matrix_units.h"

#include <algorithm>
#include <bit>

namespace tenon::gpu {
namespace {

using enum ElementType;

int MagnitudeBits(ElementType integer) {
  return integer == kBool ? 1 : BitWidth(integer) - (IsSigned(integer) ? 1 : 0);
}

std::optional<MatrixUnit> FirstUnit(const Target& target, const auto& suits) {
  for (int i = 0; i < TENON_MAX_MATRIX_SHAPES; ++i) {
    const TenonMatrixShape& shape = target.matrix_shapes[i];
    if (shape.factor_type == 0) break;
    const auto type = static_cast<ElementType>(shape.factor_type);
    if (suits(type)) return MatrixUnit{i, type, shape.rows, shape.columns, shape.depth};
  }
  return std::nullopt;
}

}  // namespace

bool IsValid(const TenonMatrixShape& shape, int subgroup_size) {
  constexpr int kTypes[] = {TENON_TYPE_F16, TENON_TYPE_BF16, TENON_TYPE_TF32, TENON_TYPE_I8};
  if (std::ranges::count(kTypes, shape.factor_type) == 0 || subgroup_size <= 0) return false;
  const int size = ByteSize(static_cast<ElementType>(shape.factor_type));
  const auto is_side = [&](int side) {
    return side <= 64 && side >= 16 / size && std::has_single_bit<unsigned>(side);
  };
  const auto is_dealt = [&](int bytes) {
    return bytes / 4 >= subgroup_size && bytes / 4 / subgroup_size <= 64;
  };
  return is_side(shape.rows) && is_side(shape.columns) && is_side(shape.depth) &&
         is_dealt(shape.rows * shape.depth * size) &&
         is_dealt(shape.columns * shape.depth * size) && is_dealt(shape.rows * shape.columns * 4);
}

bool Holds(ElementType wide, ElementType narrow) {
  if (wide == narrow) return true;
  if (IsInteger(narrow) || narrow == kBool) {
    if (IsFloat(wide)) {
      return BitWidth(wide) >= 16 && MagnitudeBits(narrow) <= FormatOf(wide).mantissa_bits + 1;
    }
    return IsInteger(wide) && MagnitudeBits(narrow) <= MagnitudeBits(wide) &&
           (IsSigned(wide) || !IsSigned(narrow));
  }
  if (!IsFloat(wide) || !IsFloat(narrow) || BitWidth(wide) < 16) return false;
  // The smallest floats have biases of their own, so only a wider exponent is sure to cover them.
  const bool has_usual_bias = BitWidth(narrow) >= 16 || narrow == kF8E5M2;
  return FormatOf(narrow).mantissa_bits <= FormatOf(wide).mantissa_bits &&
         FormatOf(narrow).exponent_bits + (has_usual_bias ? 0 : 1) <= FormatOf(wide).exponent_bits;
}

std::optional<MatrixUnit> UnitFor(ElementType lhs, ElementType rhs, bool sums_floats,
                                  const Target& target) {
  // A conversion would cost the operands their direct way to shared memory.
  const auto is_own = [&](ElementType type) {
    return IsFloat(type) == sums_floats && type == lhs && type == rhs;
  };
  if (const std::optional<MatrixUnit> own = FirstUnit(target, is_own)) return own;
  return FirstUnit(target, [&](ElementType type) {
    return IsFloat(type) == sums_floats && Holds(type, lhs) && Holds(type, rhs);
  });
}

bool NeedsIeeeSums(const Op& product) {
  return product.operands[0].type() == kF32 &&
         product.attrs.Enum<Precision>(Attr::kPrecision) == Precision::kHighest;
}

std::optional<MatrixUnit> UnitOf(const Op& product, const Target& target) {
  return FirstUnit(target, [&](ElementType type) { return type == product.operands[0].type(); });
}

}  // namespace tenon::gpu
