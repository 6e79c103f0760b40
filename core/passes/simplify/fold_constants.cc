// Folds only what has one exact answer, so that a folded program gives the bits that kernels would.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/passes/simplify/rules.h"

namespace tenon {
namespace {

// The cost bound: a kernel computes anything larger faster than the compiler would.
constexpr int64_t kMaxFoldedElements = 256;

using Literals = std::vector<const Literal*>;

template <typename T>
bool Holds(Comparison direction, T a, T b) {
  switch (direction) {
    case Comparison::kEq:
      return a == b;
    case Comparison::kNe:
      return a != b;
    case Comparison::kGe:
      return a >= b;
    case Comparison::kGt:
      return a > b;
    case Comparison::kLe:
      return a <= b;
    case Comparison::kLt:
      return a < b;
  }
  return false;
}

bool HoldsAt(Comparison direction, const Literal& a, const Literal& b, int64_t i) {
  const ElementType type = a.shape().type;
  if (IsFloat(type)) return Holds(direction, a.DoubleAt(i), b.DoubleAt(i));
  if (IsSigned(type)) return Holds(direction, a.IntAt(i), b.IntAt(i));
  return Holds<uint64_t>(direction, a.IntAt(i), b.IntAt(i));
}

std::optional<uint64_t> FoldInteger(Opcode opcode, bool is_signed, uint64_t a, uint64_t b) {
  const auto is_negative = [&](uint64_t x) { return is_signed && x > INT64_MAX; };
  const auto magnitude = [&](uint64_t x) { return is_negative(x) ? -x : x; };
  switch (opcode) {
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kNegate:
      return -a;
    case Opcode::kAbs:
      return magnitude(a);
    case Opcode::kSign:
      return is_negative(a) ? UINT64_MAX : std::min<uint64_t>(a, 1);
    case Opcode::kDivide:
    case Opcode::kRemainder: {
      if (b == 0) return std::nullopt;
      const uint64_t size = magnitude(a) / magnitude(b);
      const uint64_t quotient = is_negative(a) == is_negative(b) ? size : -size;
      return opcode == Opcode::kDivide ? quotient : a - quotient * b;
    }
    default:
      return std::nullopt;
  }
}

// A double has over twice the digits of any narrower type, so rounding twice is harmless here.
std::optional<double> FoldFloat(Opcode opcode, double a, double b) {
  switch (opcode) {
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return a / b;
    case Opcode::kNegate:
      return -a;
    case Opcode::kSqrt:
      return std::sqrt(a);
    case Opcode::kCeil:
      return std::ceil(a);
    case Opcode::kFloor:
      return std::floor(a);
    default:
      return std::nullopt;
  }
}

std::optional<uint64_t> FoldConvert(const Literal& x, int64_t i, ElementType to) {
  const double number = x.DoubleAt(i);
  if (to == ElementType::kBool) return number != 0;
  const bool from_float = IsFloat(x.shape().type);
  if (IsInteger(to) && !from_float) return x.IntAt(i);
  if (IsInteger(to)) {
    const double limit = std::ldexp(1, BitWidth(to) - 1);
    const bool fits = number < limit && number > (IsSigned(to) ? -limit : -1);
    return fits ? std::optional<uint64_t>(static_cast<int64_t>(number)) : std::nullopt;
  }
  if (std::isnan(number) || (!from_float && std::abs(number) >= 0x1p53)) return std::nullopt;
  return EncodeFloat(to, number);
}

// The bits of element `i` of an elementwise op's result, before they are cut to its width.
std::optional<uint64_t> FoldElement(const Op& op, const Literals& x, int64_t i) {
  const ElementType type = op.shape().type;
  const Literal& a = *x.front();
  const Literal& b = *x.back();
  switch (op.opcode) {
    case Opcode::kSelect:
      return x[a.IntAt(i) != 0 ? 1 : 2]->BitsAt(i);
    case Opcode::kCompare:
      if (op.attrs.Bool(Attr::kTotalOrder)) return std::nullopt;
      return HoldsAt(op.attrs.Enum<Comparison>(Attr::kComparisonDirection), a, b, i);
    case Opcode::kConvert:
      return FoldConvert(a, i, type);
    case Opcode::kAnd:
      return a.BitsAt(i) & b.BitsAt(i);
    case Opcode::kOr:
      return a.BitsAt(i) | b.BitsAt(i);
    case Opcode::kXor:
      return a.BitsAt(i) ^ b.BitsAt(i);
    case Opcode::kNot:
      return ~a.BitsAt(i);
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      if (IsFloat(type)) return std::nullopt;
      return (HoldsAt(Comparison::kGt, a, b, i) == (op.opcode == Opcode::kMaximum) ? a : b)
          .BitsAt(i);
    default:
      break;
  }
  if (IsInteger(type)) return FoldInteger(op.opcode, IsSigned(type), a.IntAt(i), b.IntAt(i));
  if (!IsFloat(type)) return std::nullopt;
  const std::optional<double> result = FoldFloat(op.opcode, a.DoubleAt(i), b.DoubleAt(i));
  if (!result || std::isnan(*result)) return std::nullopt;
  return EncodeFloat(type, *result);
}

// The literal whose element i has the bits `element(i)`, as a splat if all are equal.
std::optional<Literal> Tabulate(const Shape& shape, int64_t count,
                                const std::function<std::optional<uint64_t>(int64_t)>& element) {
  if (count > kMaxFoldedElements) return std::nullopt;
  const int size = ByteSize(shape.type);
  const uint64_t mask = ~uint64_t{0} >> (64 - BitWidth(shape.type));
  std::vector<std::byte> bytes(count * size);
  bool is_splat = true;
  for (int64_t i = 0; i < count; ++i) {
    const std::optional<uint64_t> bits = element(i);
    if (!bits) return std::nullopt;
    const uint64_t stored = *bits & mask;
    std::memcpy(&bytes[i * size], &stored, size);
    is_splat = is_splat && std::memcmp(&bytes[i * size], bytes.data(), size) == 0;
  }
  if (is_splat) bytes.resize(size);
  return Literal(shape, std::move(bytes));
}

// Splits row-major position `i` in `dims` and recombines it with other strides.
int64_t Restride(int64_t i, const Dims& dims, const Dims& strides) {
  int64_t position = 0;
  for (int64_t axis = std::ssize(dims) - 1; axis >= 0; i /= dims[axis--]) {
    position += i % dims[axis] * strides[axis];
  }
  return position;
}

std::optional<Literal> FoldSlice(const Op& op, const Literal& x) {
  Dims strides = RowMajorStrides(x.shape().dims);
  int64_t first = 0;
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    first += op.attrs.Ints(Attr::kStartIndices)[axis] * strides[axis];
    if (op.shape().dims[axis] > 1) strides[axis] *= op.attrs.Ints(Attr::kStrides)[axis];
  }
  return Tabulate(op.shape(), op.shape().elements(), [&](int64_t i) {
    return x.BitsAt(first + Restride(i, op.shape().dims, strides));
  });
}

std::optional<Literal> FoldConcatenate(const Op& op, const Literals& pieces) {
  const Dims& dims = op.shape().dims;
  const int64_t rows = Product(std::span(dims).first(op.attrs.Int(Attr::kDimension)));
  const int64_t row_size = op.shape().elements() / rows;
  return Tabulate(op.shape(), op.shape().elements(), [&](int64_t i) -> std::optional<uint64_t> {
    int64_t column = i % row_size;
    for (const Literal* piece : pieces) {
      const int64_t width = piece->shape().elements() / rows;
      if (column < width) return piece->BitsAt(i / row_size * width + column);
      column -= width;
    }
    return std::nullopt;
  });
}

}  // namespace

std::optional<Literal> FoldConstants(const Op& op) {
  if (op.kind() != OpKind::kElementwise && op.kind() != OpKind::kMovement) return std::nullopt;
  const Literal* first = ConstantOf(op.operands[0]);
  if (first == nullptr) return std::nullopt;
  if (op.opcode == Opcode::kReshape || (first->is_splat() && op.Is(kView))) {
    return first->WithShape(op.shape());
  }
  Literals operands;
  for (const Value operand : op.operands) {
    if (ConstantOf(operand) == nullptr || IsComplex(operand.type())) return std::nullopt;
    operands.push_back(ConstantOf(operand));
  }
  if (IsComplex(op.shape().type)) return std::nullopt;
  if (op.opcode == Opcode::kSlice) return FoldSlice(op, *first);
  if (op.opcode == Opcode::kConcatenate) return FoldConcatenate(op, operands);
  if (op.kind() != OpKind::kElementwise) return std::nullopt;
  const bool all_splats = std::ranges::all_of(operands, &Literal::is_splat);
  return Tabulate(op.shape(), all_splats ? 1 : op.shape().elements(),
                  [&](int64_t i) { return FoldElement(op, operands, i); });
}

}  // namespace tenon
