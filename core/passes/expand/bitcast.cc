// Bitcasts that are more than a change of name. The narrow elements that make up a wide one are
// its bits from low to high, and a complex number is its real part, then its imaginary part.
#include "core/passes/expand/expansions.h"

namespace tenon {
namespace {

ElementType BitsType(ElementType type) {
  return type == ElementType::kBool ? type : IntegerType(BitWidth(type), /*is_signed=*/false);
}

// Between real types. The result has the elements of `dims`.
Tensor Regroup(Tensor x, ElementType to, const Dims& dims) {
  const int from_width = BitWidth(x.type());
  const int to_width = BitWidth(to);
  if (from_width == to_width) return Reshape(Bitcast(x, to), dims);
  const bool narrows = to_width < from_width;
  const Dims split =
      narrows ? Join(x.dims(), {from_width / to_width}) : Join(dims, {to_width / from_width});
  const int64_t last = std::ssize(split) - 1;
  const ElementType wide = BitsType(narrows ? x.type() : to);
  const Tensor shifts = Iota(*x.builder, {wide, split}, last) * std::min(from_width, to_width);
  const Tensor bits = Convert(Bitcast(x, BitsType(x.type())), wide);
  if (!narrows) {
    const Tensor placed = Apply(Opcode::kShiftLeft, {Reshape(bits, split), shifts});
    return Bitcast(Reduce(placed, Opcode::kOr, {last}), to);
  }
  Tensor parts =
      Apply(Opcode::kShiftRightLogical, {Broadcast(bits, split, Sequence(last)), shifts});
  if (to == ElementType::kBool) parts = parts & 1;
  return Reshape(Bitcast(Convert(parts, BitsType(to)), to), dims);
}

}  // namespace

bool ExpectPlainBits(const Op& op, ElementType type, Builder& builder) {
  if (BitsType(ComponentType(type)) != ElementType::kInvalid) return true;
  builder.Fail(Unimplemented(Describe(op), ": not supported for ", TypeName(type),
                             ", because no integer type has ", BitWidth(type), " bits"));
  return false;
}

std::optional<Tensors> ExpandBitcast(const Op& op, Tensor x) {
  const auto [to, dims, layout] = op.shape();
  if (IsComplex(x.type())) {
    x = Stack(Apply(Opcode::kReal, {x}), Apply(Opcode::kImag, {x}));
  } else if (!IsComplex(to) && BitWidth(x.type()) == BitWidth(to)) {
    return std::nullopt;
  }
  if (!ExpectPlainBits(op, x.type(), *x.builder) || !ExpectPlainBits(op, to, *x.builder)) {
    return std::nullopt;
  }
  if (!IsComplex(to)) return Tensors{Regroup(x, to, dims)};
  const Tensor pairs = Regroup(x, ComponentType(to), Join(dims, {2}));
  return Emit(Opcode::kComplex, {Unstack(pairs, 0), Unstack(pairs, 1)});
}

}  // namespace tenon
