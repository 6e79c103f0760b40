#include "core/passes/scatter_layout.h"

#include <utility>

namespace tenon {

ScatterLayout::ScatterLayout(const Tensors& operands, Attributes attrs)
    : attrs_(std::move(attrs)),
      arrays_(operands.begin(), operands.begin() + std::ssize(operands) / 2),
      starts_(operands[arrays_.size()]),
      updates_(operands.end() - std::ssize(arrays_), operands.end()) {}

Dims ScatterLayout::BatchAxes() const {
  return OtherAxes(updates_[0].rank(), Ints(Attr::kOffsetDims));
}

Dims ScatterLayout::AlignedAxes() const {
  const Dims window_axes = WindowAxes();
  Dims aligned;
  for (size_t i = 0; i < window_axes.size(); ++i) {
    const int64_t axis = Ints(Attr::kOffsetDims)[i];
    if (!Contains(Ints(Attr::kStartIndexMap), window_axes[i]) ||
        updates_[0].dims()[axis] == arrays_[0].dims()[window_axes[i]]) {
      aligned.push_back(axis);
    }
  }
  return aligned;
}

Dims ScatterLayout::WindowAxes() const {
  return OtherAxes(arrays_[0].rank(),
                   Join(Ints(Attr::kCollapsedSliceDims), Ints(Attr::kOperandBatchingDims)));
}

Dims ScatterLayout::Window() const {
  const Dims axes = WindowAxes();
  Dims window(arrays_[0].rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    window[axes[i]] = updates_[0].dims()[Ints(Attr::kOffsetDims)[i]];
  }
  return window;
}

Tensor ScatterLayout::Gather(Tensor array) const {
  Attributes attrs;
  GatherAxes::Of(attrs_).WriteTo(attrs);
  attrs.Set(Attr::kSliceSizes, Window());
  return Emit(Opcode::kGather, {array, starts_}, attrs)[0];
}

Tensor ScatterLayout::TargetPositions() const {
  Builder& builder = *starts_.builder;
  const Dims& dims = arrays_[0].dims();
  const Dims& update_dims = updates_[0].dims();
  const int64_t size = Product(dims);
  const ElementType type = size < INT32_MAX ? ElementType::kU32 : ElementType::kU64;
  const Tensor clamped = Gather(Reshape(Iota(builder, {type, {size}}, 0), dims));

  const int64_t vector_axis = attrs_.Int(Attr::kIndexVectorDim);
  const Dims window = Window();
  Tensor applies = Splat(builder, {ElementType::kBool, Pick(update_dims, BatchAxes())}, 1);
  for (int64_t i = 0; i < std::ssize(Ints(Attr::kStartIndexMap)); ++i) {
    const int64_t axis = Ints(Attr::kStartIndexMap)[i];
    const Tensor component =
        vector_axis == starts_.rank() ? starts_ : SliceAxis(starts_, vector_axis, i, i + 1);
    const Tensor start = Convert(Reshape(component, applies.dims()), ElementType::kU64);
    applies = applies & Le(start, static_cast<double>(dims[axis] - window[axis]));
  }
  return Select(Broadcast(applies, update_dims, BatchAxes()), clamped,
                SplatLike(clamped, static_cast<double>(size)));
}

ScatterRows::ScatterRows(const ScatterLayout& layout) : dims_(layout.updates()[0].dims()) {
  const Dims batch = layout.BatchAxes();
  const Dims aligned = layout.AlignedAxes();
  const Dims leading = Join(batch, OtherAxes(static_cast<int>(dims_.size()), Join(batch, aligned)));
  order_ = Join(leading, aligned);
  count_ = Product(Pick(dims_, leading));
  width_ = Product(Pick(dims_, aligned));
}

Tensor ScatterRows::Numbers(Builder& builder) const {
  return Iota(builder, {ElementType::kI32, {count_, width_}}, 0);
}

Tensor ScatterRows::From(Tensor updates) const {
  return Reshape(Transpose(updates, order_), {count_, width_});
}

Tensor ScatterRows::FirstOfEach(Tensor updates) const {
  return Reshape(SliceAxis(From(updates), 1, 0, 1), {count_});
}

Tensor ScatterRows::ToUpdates(Tensor rows) const {
  return Transpose(Reshape(rows, Pick(dims_, order_)), InversePermutation(order_));
}

Tensor ScatterRows::Take(Tensor rows, Tensor indices) const {
  Attributes attrs = PicksAlongFirstAxis(2);
  attrs.Set(Attr::kSliceSizes, Dims{1, width_});
  return Emit(Opcode::kGather, {rows, indices}, attrs)[0];
}

int64_t MostScatteredTerms(const Values& operands, const Attributes& attrs) {
  const Shape& updates = operands.back().shape();
  if (attrs.Bool(Attr::kUniqueIndices) || updates.elements() == 0) return 1;
  return updates.elements() / Product(Pick(updates.dims, attrs.Ints(Attr::kOffsetDims))) /
         Product(Pick(operands[0].dims(), attrs.Ints(Attr::kOperandBatchingDims)));
}

Attributes PicksAlongFirstAxis(int rank) {
  return {{Attr::kOffsetDims, Sequence(rank - 1, 1)},
          {Attr::kCollapsedSliceDims, Dims{0}},
          {Attr::kStartIndexMap, Dims{0}},
          {Attr::kIndexVectorDim, 1}};
}

}  // namespace tenon
