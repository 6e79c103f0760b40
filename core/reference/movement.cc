#include <algorithm>
#include <functional>

#include "core/reference/ops.h"

namespace tenon::reference {
namespace {

// Limited, so that sums of positions cannot overflow.
int64_t Position(ElementType type, const Scalar& index) {
  if (!IsSigned(type) && index.integer < 0) return 2 * kMaxElements;
  return std::clamp(index.integer, -2 * kMaxElements, 2 * kMaxElements);
}

Dims Sum(Dims a, const Dims& b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

Dims ClampStart(Dims start, const Dims& sizes, const Dims& dims) {
  for (size_t i = 0; i < start.size(); ++i) {
    start[i] = std::clamp<int64_t>(start[i], 0, dims[i] - sizes[i]);
  }
  return start;
}

// From the scalar operands at the end of `x`.
Dims DynamicStart(const Arrays& x, const Dims& sizes) {
  Dims start;
  for (const Array& index : std::span(x).last(sizes.size())) {
    start.push_back(Position(index.shape.type, index.elements[0]));
  }
  return ClampStart(start, sizes, x[0].shape.dims);
}

// Both arrays are one stream of bits, low bits first.
Array Bitcast(const Shape& shape, const Array& x) {
  const ElementType from = ComponentType(x.shape.type);
  const ElementType to = ComponentType(shape.type);
  std::vector<bool> stream;
  const auto write = [&](const Scalar& part) {
    const uint64_t bits = ToBits(from, part);
    for (int i = 0; i < BitWidth(from); ++i) stream.push_back((bits >> i) % 2 == 1);
  };
  for (const Scalar& element : x.elements) {
    write(element);
    if (IsComplex(x.shape.type)) write({.number = element.number.imag()});
  }
  auto next = stream.begin();
  const auto read = [&] {
    uint64_t bits = 0;
    for (int i = 0; i < BitWidth(to); ++i) bits |= uint64_t{*next++} << i;
    return FromBits(to, bits);
  };
  return Tabulate(shape, [&](const Dims&) {
    Scalar element = read();
    if (IsComplex(shape.type)) element.number.imag(read().number.real());
    return element;
  });
}

Array Broadcast(const Op& op, const Array& x) {
  return Tabulate(op.shape(), [&](const Dims& index) {
    Dims source = Pick(index, op.attrs.Ints(Attr::kBroadcastDimensions));
    for (size_t i = 0; i < source.size(); ++i) source[i] %= x.shape.dims[i];
    return x[source];
  });
}

Array Concatenate(const Op& op, const Arrays& pieces) {
  const int64_t axis = op.attrs.Int(Attr::kDimension);
  return Tabulate(op.shape(), [&](Dims index) {
    auto piece = pieces.begin();
    for (; index[axis] >= piece->shape.dims[axis]; ++piece) index[axis] -= piece->shape.dims[axis];
    return (*piece)[index];
  });
}

Array DynamicSlice(const Op& op, const Arrays& x) {
  const Dims start = DynamicStart(x, op.shape().dims);
  return Tabulate(op.shape(), [&](const Dims& index) { return x[0][Sum(index, start)]; });
}

Array DynamicUpdateSlice(const Arrays& x) {
  const Dims start = DynamicStart(x, x[1].shape.dims);
  Array result = x[0];
  ForEachIndex(x[1].shape.dims,
               [&](const Dims& index) { result[Sum(index, start)] = x[1][index]; });
  return result;
}

Array Filled(const Op& op, const Arrays& x) {
  return Tabulate(op.shape(), [&](const Dims& index) {
    const bool is_kept = index[op.attrs.Int(Attr::kDimension)] < x[1].elements[0].integer;
    return is_kept ? x[0][index] : x[2].elements[0];
  });
}

Array Gather(const Op& op, const Array& x, const Array& indices) {
  const Indexing indexing(op, indices, op.shape().rank());
  return Tabulate(op.shape(), [&](const Dims& index) {
    const Dims start =
        ClampStart(indexing.Start(index), op.attrs.Ints(Attr::kSliceSizes), x.shape.dims);
    const Dims source = Sum(start, indexing.Offset(index));
    return x.Holds(source) ? x[source] : Scalar{};  // A collapsed axis may be empty.
  });
}

Array Pad(const Op& op, const Array& x, const Scalar& padding) {
  Array result(op.shape(), padding);
  ForEachIndex(x.shape.dims, [&](const Dims& index) {
    Dims target = op.attrs.Ints(Attr::kEdgePaddingLow);
    for (size_t i = 0; i < target.size(); ++i) {
      target[i] += index[i] * (op.attrs.Ints(Attr::kInteriorPadding)[i] + 1);
    }
    if (result.Holds(target)) result[target] = x[index];
  });
  return result;
}

Array Reshape(const Op& op, Array x) {
  x.shape = op.shape();
  return x;
}

Array Reverse(const Op& op, const Array& x) {
  return Tabulate(op.shape(), [&](Dims index) {
    for (const int64_t axis : op.attrs.Ints(Attr::kDimensions)) {
      index[axis] = x.shape.dims[axis] - 1 - index[axis];
    }
    return x[index];
  });
}

Array Slice(const Op& op, const Array& x) {
  return Tabulate(op.shape(), [&](Dims index) {
    std::ranges::transform(index, op.attrs.Ints(Attr::kStrides), index.begin(), std::multiplies());
    return x[Sum(index, op.attrs.Ints(Attr::kStartIndices))];
  });
}

Array Transpose(const Op& op, const Array& x) {
  Dims source(x.shape.rank());
  return Tabulate(op.shape(), [&](const Dims& index) {
    Place(source, op.attrs.Ints(Attr::kPermutation), index);
    return x[source];
  });
}

}  // namespace

Indexing::Indexing(const Op& op, const Array& indices, int rank)
    : axes_(GatherAxes::Of(op)),
      operand_rank_(op.operands[0].rank()),
      indices_(indices),
      batch_axes_(OtherAxes(rank, axes_.offsets)),
      window_axes_(axes_.WindowAxes(operand_rank_)) {}

Dims Indexing::Start(const Dims& index) const {
  // An implicit index vector adds an entry at the end, which indexing ignores.
  Dims place = Pick(index, batch_axes_);
  place.insert(place.begin() + axes_.index_vector, 0);
  Dims start(operand_rank_);
  Place(start, axes_.operand_batch, Pick(place, axes_.indices_batch));
  for (const int64_t axis : axes_.indexed) {
    start[axis] = Position(indices_.shape.type, indices_[place]);
    ++place[axes_.index_vector];
  }
  return start;
}

Dims Indexing::Offset(const Dims& index) const {
  Dims offset(operand_rank_);
  Place(offset, window_axes_, Pick(index, axes_.offsets));
  return offset;
}

std::optional<Array> EvaluateMovement(const Op& op, const Arrays& x) {
  switch (op.opcode) {
    case Opcode::kBitcast:
      return Bitcast(op.shape(), x[0]);
    case Opcode::kBroadcast:
      return Broadcast(op, x[0]);
    case Opcode::kConcatenate:
      return Concatenate(op, x);
    case Opcode::kDynamicSlice:
      return DynamicSlice(op, x);
    case Opcode::kDynamicUpdateSlice:
      return DynamicUpdateSlice(x);
    case Opcode::kFilled:
      return Filled(op, x);
    case Opcode::kGather:
      return Gather(op, x[0], x[1]);
    case Opcode::kPad:
      return Pad(op, x[0], x[1].elements[0]);
    case Opcode::kReshape:
      return Reshape(op, x[0]);
    case Opcode::kReverse:
      return Reverse(op, x[0]);
    case Opcode::kSlice:
      return Slice(op, x[0]);
    case Opcode::kTranspose:
      return Transpose(op, x[0]);
    default:
      return std::nullopt;
  }
}

}  // namespace tenon::reference
