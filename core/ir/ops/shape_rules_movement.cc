// The shape rules of ops that move elements without computing on them, and of scatter.
#include <algorithm>

#include "core/ir/ops/shape_rules.h"
#include "core/ir/ops/views.h"

namespace tenon::shape_rules {
namespace {

absl::Status ExpectFits(absl::string_view what, const Dims& part, const Dims& whole) {
  TENON_REQUIRE(std::ranges::equal(part, whole, std::less_equal<>()), "expected ", what,
                " to fit in ", ToString(whole), ", got ", ToString(part));
  return absl::OkStatus();
}

// Checks that the operands from `first` on are one scalar index per axis of operand 0.
absl::Status ExpectStartIndices(const Op& op, int first) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, first));
  const Values indices(op.operands.begin() + first, op.operands.end());
  const ElementType type =
      !indices.empty() && IsInteger(indices[0].type()) ? indices[0].type() : ElementType::kI32;
  return ExpectShapes("start index", Shapes(op.operands[0].rank(), {type, {}}), ShapesOf(indices));
}

absl::Status ExpectSliceSizes(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kSliceSizes, op.operands[0].rank(), 0));
  return ExpectFits("slice_sizes", op.attrs.Ints(Attr::kSliceSizes), op.operands[0].dims());
}

// How gather's result, and scatter's updates, are laid out.
struct GatherLayout {
  Dims batch_sizes;  // Of the indices, without their index vector.
  Dims batch_axes;   // Where those are in the result or updates.
  Dims window_axes;  // The operand's axes that offset_dims stand for.
};

absl::Status ExpectIndexVector(const Op& op, const GatherAxes& axes, Value operand, Value indices) {
  TENON_REQUIRE(IsInteger(indices.type()), "expected integer indices, got ",
                ToString(indices.shape()));
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kIndexVectorDim, 0, indices.rank()));
  const int64_t axis = axes.index_vector;
  TENON_RETURN_IF_ERROR(
      ExpectList(op, Attr::kStartIndexMap, axis < indices.rank() ? indices.dims()[axis] : 1, 0));
  TENON_RETURN_IF_ERROR(
      ExpectAxes(op, Attr::kStartIndexMap, Attr::kOperandBatchingDims, operand.rank()));
  TENON_RETURN_IF_ERROR(ExpectAxes(op, Attr::kStartIndicesBatchingDims, indices.rank()));
  TENON_REQUIRE(!Contains(axes.indices_batch, axis), "index_vector_dim ", axis,
                " is a batching dimension");
  return ExpectDims("the batching sizes of the indices", Pick(operand.dims(), axes.operand_batch),
                    Pick(indices.dims(), axes.indices_batch));
}

absl::StatusOr<GatherLayout> CheckIndexing(const Op& op, const Value& operand,
                                           const Value& indices) {
  const GatherAxes axes = GatherAxes::Of(op);
  TENON_RETURN_IF_ERROR(ExpectIndexVector(op, axes, operand, indices));
  TENON_RETURN_IF_ERROR(
      ExpectAxes(op, Attr::kCollapsedSliceDims, Attr::kOperandBatchingDims, operand.rank()));
  const Dims batch_sizes = Pick(indices.dims(), OtherAxes(indices.rank(), {axes.index_vector}));
  const Dims window_axes = axes.WindowAxes(operand.rank());
  const int rank = static_cast<int>(batch_sizes.size() + window_axes.size());
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kOffsetDims, std::ssize(window_axes), 0));
  TENON_RETURN_IF_ERROR(ExpectAxes(op, Attr::kOffsetDims, rank));
  TENON_REQUIRE(std::ranges::is_sorted(axes.offsets), "expected ascending offset_dims, got ",
                ToString(axes.offsets));
  return GatherLayout{batch_sizes, OtherAxes(rank, axes.offsets), window_axes};
}

}  // namespace

Inferred Bitcast(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  const Value& operand = op.operands[0];
  const int from = BitWidth(operand.type());
  const int to = BitWidth(shape.type);
  TENON_REQUIRE(IsComplex(operand.type()) == IsComplex(shape.type) &&
                    std::max(from, to) % std::min(from, to) == 0,
                "cannot reinterpret ", TypeName(operand.type()), " as ", TypeName(shape.type));
  Dims dims = operand.dims();
  if (from > to) dims.push_back(from / to);
  if (from < to) {
    TENON_REQUIRE(!dims.empty() && dims.back() == to / from, "expected a last axis of size ",
                  to / from, ", got ", ToString(operand.shape()));
    dims.pop_back();
  }
  return One(shape.type, std::move(dims));
}

Inferred Broadcast(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  const Value& operand = op.operands[0];
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kBroadcastDimensions, operand.rank(), 0));
  TENON_RETURN_IF_ERROR(ExpectAxes(op, Attr::kBroadcastDimensions, shape.rank()));
  const Dims& axes = op.attrs.Ints(Attr::kBroadcastDimensions);
  for (int i = 0; i < operand.rank(); ++i) {
    TENON_REQUIRE(operand.dims()[i] == 1 || operand.dims()[i] == shape.dims[axes[i]],
                  "expected axis ", i, " of the operand to have size 1 or ", shape.dims[axes[i]],
                  ", got ", ToString(operand.shape()));
  }
  return One(operand.type(), shape.dims);
}

Inferred Concatenate(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectOperandsAtLeast(op, 1));
  Shape expected = op.operands[0].shape();
  TENON_RETURN_IF_ERROR(ExpectInRange(op, Attr::kDimension, 0, expected.rank() - 1));
  const int64_t axis = op.attrs.Int(Attr::kDimension);
  int64_t total = 0;
  for (const Value& operand : op.operands) {
    if (operand.rank() > axis) expected.dims[axis] = operand.dims()[axis];
    TENON_RETURN_IF_ERROR(ExpectShape("an operand", expected, operand.shape()));
    total = std::min(total + expected.dims[axis], kMaxElements + 1);
  }
  expected.dims[axis] = total;
  return One(expected.type, expected.dims);
}

Inferred DynamicSlice(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectStartIndices(op, 1));
  TENON_RETURN_IF_ERROR(ExpectSliceSizes(op));
  return One(op.operands[0].type(), op.attrs.Ints(Attr::kSliceSizes));
}

Inferred DynamicUpdateSlice(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectStartIndices(op, 2));
  TENON_RETURN_IF_ERROR(ExpectSameType(op.operands[0], op.operands[1]));
  TENON_RETURN_IF_ERROR(ExpectFits("the update", op.operands[1].dims(), op.operands[0].dims()));
  return One(op.operands[0].type(), op.operands[0].dims());
}

Inferred Gather(const Op& op) {
  const Value& operand = op.operands[0];
  TENON_ASSIGN_OR_RETURN(const GatherLayout layout, CheckIndexing(op, operand, op.operands[1]));
  TENON_RETURN_IF_ERROR(ExpectSliceSizes(op));
  const Dims& sizes = op.attrs.Ints(Attr::kSliceSizes);
  for (const int64_t axis : OtherAxes(operand.rank(), layout.window_axes)) {
    TENON_REQUIRE(sizes[axis] <= 1, "expected a slice size of at most 1 on axis ", axis,
                  ", which the result leaves out, got ", sizes[axis]);
  }
  const Dims places = Join(layout.batch_axes, op.attrs.Ints(Attr::kOffsetDims));
  const Dims dims = Join(layout.batch_sizes, Pick(sizes, layout.window_axes));
  return One(operand.type(), Pick(dims, InversePermutation(places)));
}

Inferred Scatter(const Op& op) {
  const size_t count = op.operands.size() / 2;
  TENON_REQUIRE(count > 0 && op.operands.size() % 2 == 1,
                "expected inputs, indices and one update per input, got ", op.operands.size(),
                " operands");
  const Values inputs(op.operands.begin(), op.operands.begin() + count);
  const Values updates(op.operands.end() - count, op.operands.end());
  TENON_RETURN_IF_ERROR(ExpectSameDims(inputs));
  TENON_RETURN_IF_ERROR(ExpectSameDims(updates));
  for (size_t i = 0; i < count; ++i) TENON_RETURN_IF_ERROR(ExpectSameType(inputs[i], updates[i]));
  TENON_ASSIGN_OR_RETURN(const GatherLayout layout,
                         CheckIndexing(op, inputs[0], op.operands[count]));
  const Dims& sizes = updates[0].dims();
  const size_t rank = layout.batch_axes.size() + layout.window_axes.size();
  TENON_REQUIRE(sizes.size() == rank, "expected updates of rank ", rank, ", got ",
                ToString(updates[0].shape()));
  TENON_RETURN_IF_ERROR(ExpectDims("the scattered sizes of the updates", layout.batch_sizes,
                                   Pick(sizes, layout.batch_axes)));
  TENON_RETURN_IF_ERROR(ExpectFits("the update window",
                                   Pick(sizes, op.attrs.Ints(Attr::kOffsetDims)),
                                   Pick(inputs[0].dims(), layout.window_axes)));
  return CombinedShapes(*op.regions[0], Scalars(inputs), inputs[0].dims());
}

Inferred Pad(const Op& op) {
  const Value& operand = op.operands[0];
  TENON_RETURN_IF_ERROR(
      ExpectShape("the padding value", {operand.type(), {}}, op.operands[1].shape()));
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kEdgePaddingLow, operand.rank(), -kMaxElements));
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kEdgePaddingHigh, operand.rank(), -kMaxElements));
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kInteriorPadding, operand.rank(), 0));
  Dims dims = operand.dims();
  for (int i = 0; i < operand.rank(); ++i) {
    TENON_ASSIGN_OR_RETURN(dims[i], PaddedSize(dims[i], op.attrs.Ints(Attr::kEdgePaddingLow)[i],
                                               op.attrs.Ints(Attr::kEdgePaddingHigh)[i],
                                               op.attrs.Ints(Attr::kInteriorPadding)[i]));
  }
  return One(operand.type(), std::move(dims));
}

Inferred Reshape(const Op& op) {
  TENON_ASSIGN_OR_RETURN(const Shape shape, DeclaredShape(op));
  const Shape& operand = op.operands[0].shape();
  TENON_REQUIRE(shape.elements() == operand.elements(), "expected a result with the ",
                operand.elements(), " elements of ", ToString(operand), ", got ", ToString(shape));
  return One(operand.type, shape.dims);
}

Inferred Reverse(const Op& op) {
  TENON_RETURN_IF_ERROR(ExpectAxes(op, Attr::kDimensions, op.operands[0].rank()));
  return ShapesOf(op.operands);
}

Inferred Slice(const Op& op) {
  const Value& operand = op.operands[0];
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kStartIndices, operand.rank(), 0));
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kLimitIndices, operand.rank(), 0));
  TENON_RETURN_IF_ERROR(ExpectList(op, Attr::kStrides, operand.rank(), 1));
  const Dims& starts = op.attrs.Ints(Attr::kStartIndices);
  const Dims& limits = op.attrs.Ints(Attr::kLimitIndices);
  TENON_RETURN_IF_ERROR(ExpectFits("limit_indices", limits, operand.dims()));
  TENON_RETURN_IF_ERROR(ExpectFits("start_indices", starts, limits));
  Dims dims(operand.rank());
  for (int i = 0; i < operand.rank(); ++i) {
    dims[i] = CeilDiv(limits[i] - starts[i], op.attrs.Ints(Attr::kStrides)[i]);
  }
  return One(operand.type(), std::move(dims));
}

Inferred Transpose(const Op& op) {
  const Value& operand = op.operands[0];
  TENON_RETURN_IF_ERROR(ExpectPermutation(op, Attr::kPermutation, operand.rank()));
  return One(operand.type(), Pick(operand.dims(), op.attrs.Ints(Attr::kPermutation)));
}

}  // namespace tenon::shape_rules
