#include "core/kernel/emit/product.h"

#include <algorithm>

#include "core/kernel/emit/evaluator.h"

namespace tenon {
namespace {

// The indices of an array, given those of its axes `axes`, which name each once.
Indices Arrange(const Indices& indices, const Dims& axes) {
  return Pick(indices, InversePermutation(axes));
}

}  // namespace

ProductIndexer::ProductIndexer(const Op& op, IndexMath& math) : op_(op), math_(math) {
  if (IsDot()) {
    axes_ = DotAxes::Of(op);
    depth_ = Pick(op.operands[0].dims(), axes_.lhs_contracting);
    return;
  }
  // The depth follows the input's memory order.
  const Dims& input_axes = op.attrs.Ints(Attr::kInputAxes);
  Dims order = Sequence(std::ssize(input_axes) - 1, 1);
  std::ranges::sort(order, {}, [&](int64_t i) { return input_axes[i]; });
  depth_ = Pick(op.operands[1].dims(), Pick(op.attrs.Ints(Attr::kKernelAxes), order));
  for (int64_t& i : order) --i;
  tap_positions_ = InversePermutation(order);
}

Indices ProductIndexer::Taps(const Indices& at) const { return Pick(at, tap_positions_); }

Indices ProductIndexer::Lhs(const Indices& out, const Indices& at) const {
  const Value lhs = op_.operands[0];
  if (IsDot()) {
    const Dims kept = Join(axes_.lhs_batch, axes_.LhsFree(lhs.rank()));
    return Arrange(Join(Pick(out, Sequence(std::ssize(kept))), at),
                   Join(kept, axes_.lhs_contracting));
  }
  const Indices taps = Taps(at);
  const int64_t feature_groups = op_.attrs.Int(Attr::kFeatureGroupCount);
  const int64_t batch_groups = op_.attrs.Int(Attr::kBatchGroupCount);
  const Dims& dims = op_.shape().dims;
  const Index group = math_.DivMod(out.back(), dims.back() / feature_groups / batch_groups).first;
  Indices input = {out[0], taps[0]};
  if (batch_groups > 1) input[0] = input[0] + group * dims[0];
  if (feature_groups > 1) input[1] = input[1] + group * depth_[tap_positions_[0]];
  for (size_t i = 1; i < taps.size(); ++i) {
    input.push_back(out[i] * op_.attrs.Ints(Attr::kWindowStrides)[i - 1] +
                    taps[i] * op_.attrs.Ints(Attr::kWindowDilations)[i - 1]);
  }
  return Arrange(input, op_.attrs.Ints(Attr::kInputAxes));
}

Indices ProductIndexer::Rhs(const Indices& out, const Indices& at) const {
  if (!IsDot()) return Arrange(Join({out.back()}, Taps(at)), op_.attrs.Ints(Attr::kKernelAxes));
  const Dims free = axes_.RhsFree(op_.operands[1].rank());
  const Dims in_result = Join(Sequence(std::ssize(axes_.rhs_batch)),
                              Sequence(std::ssize(free), std::ssize(out) - std::ssize(free)));
  return Arrange(Join(Pick(out, in_result), at),
                 Join(Join(axes_.rhs_batch, free), axes_.rhs_contracting));
}

Indices ProductIndexer::Result(const Index& batch, const Index& row, const Index& column) const {
  const std::span<const int64_t> dims = op_.shape().dims;
  if (!IsDot()) {
    const int64_t groups =
        op_.attrs.Int(Attr::kFeatureGroupCount) * op_.attrs.Int(Attr::kBatchGroupCount);
    return Join(math_.Unflatten(row, dims.first(dims.size() - 1)),
                {batch * (dims.back() / groups) + column});
  }
  const size_t batch_axes = axes_.lhs_batch.size();
  const size_t row_axes = axes_.LhsFree(op_.operands[0].rank()).size();
  return Join(Join(math_.Unflatten(batch, dims.first(batch_axes)),
                   math_.Unflatten(row, dims.subspan(batch_axes, row_axes))),
              math_.Unflatten(column, dims.subspan(batch_axes + row_axes)));
}

Indices Matrices::IndicesOf(int operand, const Index& batch, const Index& free, const Index& step) {
  const Indices at = body_.emitter.math.Unflatten(step, indexer_.depth());
  return operand == 0 ? indexer_.Lhs(indexer_.Result(batch, free, 0), at)
                      : indexer_.Rhs(indexer_.Result(batch, 0, free), at);
}

Reg Matrices::At(int operand, const Index& batch, const Index& free, const Index& step) {
  return body_.evaluator.At(body_.hero->operands[operand], IndicesOf(operand, batch, free, step));
}

std::optional<Memory> Matrices::Locate(int operand, const Index& batch, const Index& free,
                                       const Index& step) {
  return body_.evaluator.Locate(body_.hero->operands[operand],
                                IndicesOf(operand, batch, free, step));
}

void Matrices::StoreResult(const Index& batch, const Index& row, const Index& column, Reg value) {
  body_.StoreResults(
      left_ == 0 ? indexer_.Result(batch, row, column) : indexer_.Result(batch, column, row),
      {value});
}

}  // namespace tenon
