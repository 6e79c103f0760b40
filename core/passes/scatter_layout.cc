#include "core/passes/scatter_layout.h"

#include "core/ir/scatter_windows.h"

namespace tenon {

ScatterLayout::ScatterLayout(const Tensors& operands, const Attributes& attrs)
    : axes_(GatherAxes::Of(attrs)),
      arrays_(operands.begin(), operands.begin() + std::ssize(operands) / 2),
      starts_(operands[arrays_.size()]),
      updates_(operands.end() - std::ssize(arrays_), operands.end()) {}

Dims ScatterLayout::BatchAxes() const { return OtherAxes(updates_[0].rank(), axes_.offsets); }

Dims ScatterLayout::AlignedAxes() const {
  const Dims of_array = AlignedAxesOfArray(axes_, arrays_[0].dims(), updates_[0].dims());
  const Dims window_axes = axes_.WindowAxes(arrays_[0].rank());
  Dims aligned;
  for (size_t i = 0; i < window_axes.size(); ++i) {
    if (Contains(of_array, window_axes[i])) aligned.push_back(axes_.offsets[i]);
  }
  return aligned;
}

Dims ScatterLayout::WindowSizes() const {
  return WindowSizesOf(axes_, arrays_[0].dims(), updates_[0].dims());
}

Tensor ScatterLayout::Gather(Tensor array) const { return Gather(array, WindowSizes()); }

Tensor ScatterLayout::Gather(Tensor array, const Dims& sizes) const {
  Attributes attrs = {{Attr::kSliceSizes, sizes}};
  axes_.WriteTo(attrs);
  return Emit(Opcode::kGather, {array, starts_}, attrs)[0];
}

Tensor ScatterLayout::TargetPositions() const { return TargetPositions(WindowSizes()); }

Tensor ScatterLayout::FirstTargetPositions() const {
  Dims sizes = WindowSizes();
  for (const int64_t axis : AlignedAxesOfArray(axes_, arrays_[0].dims(), updates_[0].dims())) {
    sizes[axis] = 1;
  }
  return TargetPositions(sizes);
}

Tensor ScatterLayout::TargetPositions(const Dims& sizes) const {
  Builder& builder = *starts_.builder;
  const Dims& dims = arrays_[0].dims();
  const int64_t size = Product(dims);
  const ElementType type = size < INT32_MAX ? ElementType::kU32 : ElementType::kU64;
  const Tensor clamped = Gather(Reshape(Iota(builder, {type, {size}}, 0), dims), sizes);
  const Dims& update_dims = clamped.dims();

  const int64_t vector_axis = axes_.index_vector;
  const Dims window = WindowSizes();
  Tensor applies = Splat(builder, {ElementType::kBool, Pick(update_dims, BatchAxes())}, 1);
  for (int64_t i = 0; i < std::ssize(axes_.indexed); ++i) {
    const int64_t axis = axes_.indexed[i];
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

Tensor ScatterRows::Places(const ScatterLayout& layout) const {
  return Flat(Transpose(layout.FirstTargetPositions(), order_));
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

Attributes PicksAlongFirstAxis(int rank) {
  return {{Attr::kOffsetDims, Sequence(rank - 1, 1)},
          {Attr::kCollapsedSliceDims, Dims{0}},
          {Attr::kStartIndexMap, Dims{0}},
          {Attr::kIndexVectorDim, 1}};
}

}  // namespace tenon
