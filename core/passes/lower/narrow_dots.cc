#include "core/passes/lower/narrow_dots.h"

#include "core/target/products.h"

namespace tenon {
namespace {

using enum ElementType;

// The array that `x` only widens, or else `x`.
Tensor BeforeWidening(Tensor x) {
  if (x.op->opcode != Opcode::kConvert) return x;
  const Tensor source = {x.op->operands[0], x.builder};
  const ElementType from = source.type();
  const bool keeps_values = IsFloat(x.type()) ? from == kBF16 && x.type() == kF32
                                              : IsInteger(from) && IsInteger(x.type()) &&
                                                    BitWidth(from) < BitWidth(x.type()) &&
                                                    (IsSigned(x.type()) || !IsSigned(from));
  return keeps_values ? source : x;
}

Tensor Totals(const Op& dot, Tensor lhs, Tensor rhs, ElementType type) {
  return Emit(Opcode::kDot, {lhs, rhs}, dot.attrs, {}, {dot.shape().WithType(type)})[0];
}

// The instruction takes one factor of each sign. If they agree, the right one moves by 128 into the
// other's range, and the sums of the left one's rows make up for that.
Tensor TotalsOfBytes(const Op& dot, Tensor lhs, Tensor rhs) {
  const bool is_signed = IsSigned(lhs.type());
  lhs = Convert(lhs, IntegerType(8, is_signed));
  rhs = Convert(rhs, IntegerType(8, IsSigned(rhs.type())));
  if (lhs.type() != rhs.type()) return Totals(dot, lhs, rhs, kI32);
  const Tensor moved = Bitcast(rhs ^ BitsLike(rhs, 0x80), IntegerType(8, !is_signed));
  const DotAxes axes = DotAxes::Of(dot);
  const Dims kept = Join(axes.lhs_batch, axes.LhsFree(lhs.rank()));
  const Tensor terms = Transpose(Convert(lhs, kI32), Join(kept, axes.lhs_contracting));
  const Tensor sums =
      Reduce(terms, Opcode::kAdd, Sequence(std::ssize(axes.lhs_contracting), std::ssize(kept)));
  return Totals(dot, lhs, moved, kI32) +
         Broadcast(sums * (is_signed ? -128 : 128), dot.shape().dims, Sequence(sums.rank()));
}

}  // namespace

std::optional<Tensor> DotOfNarrowFactors(const Op& dot, const Tensors& operands,
                                         const Target& target) {
  const Tensor lhs = BeforeWidening(operands[0]);
  const Tensor rhs = BeforeWidening(operands[1]);
  const std::optional<TenonDotKind> kind = cpu::ChooseDotKind(dot, lhs.type(), rhs.type(), target);
  if (!kind) return std::nullopt;
  if (*kind == TENON_DOT_U8_I8) return TotalsOfBytes(dot, lhs, rhs);
  if (*kind == TENON_DOT_BF16) return Totals(dot, lhs, rhs, kF32);
  return Totals(dot, Convert(lhs, kI16), Convert(rhs, kI16), kI32);
}

}  // namespace tenon
