// A dot with its operands exchanged, whose result is a transpose of the original's.
#pragma once

#include "core/ir/tensor.h"

namespace tenon {

// The axis of the original's result for each of the new one's.
inline Dims ExchangedAxes(const Op& dot) {
  const DotAxes axes = DotAxes::Of(dot);
  const int64_t batch = std::ssize(axes.lhs_batch);
  const int64_t rows = std::ssize(axes.LhsFree(dot.operands[0].rank()));
  return Join(Join(Sequence(batch), Sequence(dot.shape().rank() - batch - rows, batch + rows)),
              Sequence(rows, batch));
}

// `operands` are in the original's order.
inline Tensor ExchangedDot(const Op& dot, const Tensors& operands) {
  Attributes attrs = dot.attrs;
  DotAxes::Of(dot).Swapped().WriteTo(attrs);
  const Shape shape = {dot.shape().type, Pick(dot.shape().dims, ExchangedAxes(dot))};
  return Emit(Opcode::kDot, {operands[1], operands[0]}, std::move(attrs), {}, {shape})[0];
}

}  // namespace tenon
