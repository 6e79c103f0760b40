#include "core/kernel/emit/updates.h"

#include <algorithm>

#include "core/kernel/ir/reg_ops.h"

namespace tenon {

Index PlaceOfPiece(FusionBody& body, int operand, Indices indices) {
  const Op& op = *body.hero;
  if (op.opcode == Opcode::kConcatenate) {
    const int64_t axis = op.attrs.Int(Attr::kDimension);
    for (int i = 0; i < operand; ++i) indices[axis].constant += op.operands[i].dims()[axis];
  } else {
    indices = body.evaluator.InWindow(op, indices);
  }
  return body.emitter.math.Flatten(indices, op.shape().dims);
}

void StorePiece(FusionBody& body, int operand, const Indices& indices) {
  const Value piece = body.hero->operands[operand];
  const Index place = PlaceOfPiece(body, operand, indices);
  body.emitter.Store(body.results[0], piece.type(), place, body.evaluator.At(piece, indices));
}

Scatter::Scatter(FusionBody& body)
    : body_(body),
      op_(*body.hero),
      offset_axes_(op_.attrs.Ints(Attr::kOffsetDims)),
      batch_axes_(OtherAxes(op_.operands.back().rank(), offset_axes_)),
      offset_dims_(Pick(op_.operands.back().dims(), offset_axes_)),
      batch_dims_(Pick(op_.operands.back().dims(), batch_axes_)),
      start_counts_(TripsOf(body.evaluator.LoopsFor(op_), Loop::Role::kIndexed)) {}

bool Scatter::WindowsMeetWholly() const {
  const Dims sizes = Pick(op_.shape().dims, op_.attrs.Ints(Attr::kStartIndexMap));
  return std::ranges::equal(start_counts_, sizes, [](int64_t starts, int64_t size) {
    return starts == 1 || starts == size;
  });
}

Indices Scatter::Merge(const Indices& batch, const Indices& offsets) const {
  return Pick(Join(batch, offsets), InversePermutation(Join(batch_axes_, offset_axes_)));
}

std::pair<Indices, Indices> Scatter::Split(const Indices& indices) const {
  return {Pick(indices, batch_axes_), Pick(indices, offset_axes_)};
}

Regs Scatter::Starts(const Indices& batch) {
  return body_.evaluator.WindowStarts(op_, Merge(batch, Indices(offset_axes_.size())));
}

Reg Scatter::Applies(const Regs& starts) {
  Reg applies = body_.emitter.code.Int(1, ElementType::kBool);
  for (size_t i = 0; i < starts.size(); ++i) {
    const auto last = static_cast<double>(start_counts_[i] - 1);
    const bool is_narrow = BitWidth(starts[i].type) <= 32 && last <= INT32_MAX;
    applies = applies & Le(Cast(starts[i], IntegerType(is_narrow ? 32 : 64, false)), last);
  }
  return applies;
}

// The starts of a window that applies need no clamping.
Index Scatter::Position(const Regs& starts, const Indices& batch, const Indices& offsets) {
  IndexMath& math = body_.emitter.math;
  Indices trips = Merge(batch, offsets);
  for (size_t i = 0; i < starts.size(); ++i) {
    trips.push_back(math.Variable(starts[i], {0, start_counts_[i] - 1}));
  }
  return math.Flatten(body_.evaluator.IndicesOf(op_, 0, trips), op_.shape().dims);
}

Regs Scatter::Updates(const Indices& batch, const Indices& offsets) {
  const Indices indices = Merge(batch, offsets);
  Regs updates;
  for (int i = 0; i < op_.result_count(); ++i) {
    updates.push_back(body_.evaluator.At(op_.operands[op_.result_count() + 1 + i], indices));
  }
  return updates;
}

Regs Scatter::Combine(Regs current, const Regs& updates) {
  current.insert(current.end(), updates.begin(), updates.end());
  return ApplyRegion(body_.emitter, *op_.regions[0], current);
}

Regs Scatter::Load(const Index& position) {
  Regs current;
  for (int i = 0; i < op_.result_count(); ++i) {
    current.push_back(body_.emitter.LoadInOrder(body_.results[i], op_.shapes[i].type, position));
  }
  return current;
}

void Scatter::Store(const Index& position, const Regs& values) {
  for (int i = 0; i < op_.result_count(); ++i) {
    body_.emitter.Store(body_.results[i], op_.shapes[i].type, position, values[i]);
  }
}

void Scatter::Apply(const Index& position, const Regs& updates) {
  Store(position, Combine(Load(position), updates));
}

}  // namespace tenon
