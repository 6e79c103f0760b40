#include "core/kernel/emit/product.h"

namespace tenon {

Matrices::Matrices(FusionBody& body, bool transposed, int fastest_row_axis)
    : body_(body),
      axes_(body.evaluator.LoopsFor(*body.hero)),
      depth_(TripsOf(body.evaluator.LoopsFor(*body.hero), Loop::Role::kReduced)),
      left_(transposed ? 1 : 0),
      fastest_row_axis_(fastest_row_axis) {}

Indices Matrices::IndicesOfRow(const Index& row) const {
  IndexMath& math = body_.emitter.math;
  if (fastest_row_axis_ < 0) return math.Unflatten(row, axes_.rows);
  Dims others = axes_.rows;
  const auto [rest, fastest] = math.DivMod(row, std::exchange(others[fastest_row_axis_], 1));
  Indices indices = math.Unflatten(rest, others);
  indices[fastest_row_axis_] = fastest;
  return indices;
}

Indices Matrices::ResultIndices(const Index& batch, const Index& row, const Index& column) const {
  IndexMath& math = body_.emitter.math;
  Indices indices = math.Unflatten(column, axes_.columns);
  const Indices of_row = IndicesOfRow(row);
  const Indices of_batch = math.Unflatten(batch, axes_.batch);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    indices[axis] = indices[axis] + of_row[axis] + of_batch[axis] * axes_.columns[axis];
  }
  return indices;
}

Indices Matrices::IndicesOf(int operand, const Index& batch, const Index& free, const Index& step) {
  const Indices at = body_.emitter.math.Unflatten(step, depth_);
  const Indices out = operand == 0 ? ResultIndices(batch, free, 0) : ResultIndices(batch, 0, free);
  return body_.evaluator.IndicesOf(*body_.hero, operand, Join(out, at));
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
      left_ == 0 ? ResultIndices(batch, row, column) : ResultIndices(batch, column, row), {value});
}

}  // namespace tenon
