#include "core/kernel/ir/fold.h"

#include <bit>
#include <cmath>

namespace tenon {
namespace {

template <typename T>
std::optional<uint64_t> FoldComparison(TenonOpcode opcode, T a, T b) {
  switch (opcode) {
    case TENON_OP_EQ:
      return a == b;
    case TENON_OP_NE:
      return a != b;
    case TENON_OP_LT:
      return a < b;
    case TENON_OP_LE:
      return a <= b;
    default:
      return std::nullopt;
  }
}

// Integers of every width are computed in 64 bits: T is int64_t or uint64_t.
template <typename T>
std::optional<uint64_t> FoldInteger(TenonOpcode opcode, T a, T b, ElementType from,
                                    ElementType to) {
  const uint64_t x = a;
  const uint64_t y = b;
  const int width = BitWidth(from);
  const bool may_trap = b == 0 || (IsSigned(from) && y == ~uint64_t{0});
  switch (opcode) {
    case TENON_OP_ADD:
      return x + y;
    case TENON_OP_SUB:
      return x - y;
    case TENON_OP_MUL:
      return x * y;
    case TENON_OP_DIV:
      return may_trap ? std::nullopt : std::optional<uint64_t>(a / b);
    case TENON_OP_REM:
      return may_trap ? std::nullopt : std::optional<uint64_t>(a % b);
    case TENON_OP_MIN:
      return a < b ? x : y;
    case TENON_OP_MAX:
      return a > b ? x : y;
    case TENON_OP_AND:
      return x & y;
    case TENON_OP_OR:
      return x | y;
    case TENON_OP_XOR:
      return x ^ y;
    case TENON_OP_SHL:
      return x << (y % width);
    case TENON_OP_SHR:
      return a >> (y % width);
    case TENON_OP_CONVERT:
      if (to == ElementType::kF32) return std::bit_cast<uint32_t>(static_cast<float>(a));
      if (to == ElementType::kF64) return std::bit_cast<uint64_t>(static_cast<double>(a));
      return x;
    default:
      return FoldComparison(opcode, a, b);
  }
}

// A double has enough digits for these operations on f32 to round only once in effect.
std::optional<uint64_t> FoldFloat(TenonOpcode opcode, double a, double b, ElementType to) {
  switch (opcode) {
    case TENON_OP_ADD:
      return EncodeFloat(to, a + b);
    case TENON_OP_SUB:
      return EncodeFloat(to, a - b);
    case TENON_OP_MUL:
      return EncodeFloat(to, a * b);
    case TENON_OP_DIV:
      return EncodeFloat(to, a / b);
    case TENON_OP_MIN:
      return EncodeFloat(to, a < b ? a : b);
    case TENON_OP_MAX:
      return EncodeFloat(to, a > b ? a : b);
    case TENON_OP_FLOOR:
      return EncodeFloat(to, std::floor(a));
    case TENON_OP_CONVERT:
      if (IsFloat(to)) return EncodeFloat(to, a);
      if (std::abs(a) < 0x1p63) return static_cast<int64_t>(a);
      return std::nullopt;
    default:
      return FoldComparison(opcode, a, b);
  }
}

}  // namespace

uint64_t TruncateBits(ElementType type, uint64_t bits) {
  return bits & (~uint64_t{0} >> (64 - BitWidth(type)));
}

int64_t SignedValue(ElementType type, uint64_t bits) {
  const int unused = 64 - BitWidth(type);
  return static_cast<int64_t>(bits << unused) >> unused;
}

std::optional<uint64_t> Fold(TenonOpcode opcode, ElementType from, ElementType to,
                             std::span<const uint64_t> operands) {
  const uint64_t a = operands.front();
  const uint64_t b = operands.back();
  if (opcode == TENON_OP_BITCAST) return a;
  if (IsFloat(from)) return FoldFloat(opcode, DecodeFloat(from, a), DecodeFloat(from, b), to);
  if (IsSigned(from)) {
    return FoldInteger(opcode, SignedValue(from, a), SignedValue(from, b), from, to);
  }
  return FoldInteger(opcode, a, b, from, to);
}

}  // namespace tenon
