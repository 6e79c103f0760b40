#include "core/passes/expand/matrices.h"

#include <cmath>

namespace tenon::matrices {
namespace {

Tensors StartAt(int64_t axis, Tensor position) {
  Tensors starts(3, SplatLike(position, 0));
  starts[axis] = position;
  return starts;
}

}  // namespace

Tensor SquaredMagnitude(Tensor x) {
  const Tensor square = RealPart(x) * RealPart(x);
  return IsComplex(x.type()) ? square + ImaginaryPart(x) * ImaginaryPart(x) : square;
}

Tensor Scale(Tensor x, Tensor factors) {
  factors = Stretch(factors, x.dims());
  if (!IsComplex(x.type())) return x * factors;
  return Apply(Opcode::kComplex, {RealPart(x) * factors, ImaginaryPart(x) * factors});
}

Tensor Collapse(Tensor x, Opcode opcode, const Dims& axes) {
  Dims dims = x.dims();
  for (const int64_t axis : axes) dims[axis] = 1;
  return Reshape(Reduce(x, opcode, axes), dims);
}

Tensor ScaleOf(Tensor x, const Dims& axes) {
  const Tensor largest = Collapse(Abs(x), Opcode::kMaximum, axes);
  const ElementType type = largest.type();
  const Tensor bits = Bitcast(largest, IntegerType(BitWidth(type), /*is_signed=*/false));
  const uint64_t exponent_mask = EncodeFloat(type, kInfinity);
  // Both the scale and its reciprocal are normal numbers.
  const double limit = std::ldexp(1, FormatOf(type).bias - 1);
  return Min(Max(Bitcast(bits & BitsLike(bits, exponent_mask), type), 1 / limit), limit);
}

Tensor Positions(Tensor x, int64_t axis) {
  return Iota(*x.builder, {ElementType::kI32, x.dims()}, axis);
}

Tensor Offsets(Tensor x, int64_t axis, Tensor origin) {
  return Positions(x, axis) - Broadcast(origin, x.dims());
}

Tensor OnDiagonal(Tensor x) { return Eq(Positions(x, kRows), Positions(x, kColumns)); }

Tensor IdentityLike(Tensor x) { return Where(OnDiagonal(x), SplatLike(x, 1)); }

Tensor LineAt(Tensor x, int64_t axis, Tensor position) {
  Dims sizes = x.dims();
  sizes[axis] = 1;
  return DynamicSlice(x, StartAt(axis, position), sizes);
}

Tensor WithLineAt(Tensor x, int64_t axis, Tensor position, Tensor line) {
  return DynamicUpdateSlice(x, line, StartAt(axis, position));
}

}  // namespace tenon::matrices
