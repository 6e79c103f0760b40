#include "core/passes/partition/indexing.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/passes/partition/emit.h"

namespace tenon::partition {

Values IndexTile(Builder& builder, const Grid& grid, Op op, const Sharding& sharding) {
  const GatherAxes axes = GatherAxes::Of(op);
  const auto is_split = [&](int64_t axis) {
    return !sharding.axes[axis].empty() && Contains(axes.collapsed, axis);
  };
  if (std::ranges::none_of(axes.indexed, is_split)) return builder.Add(std::move(op));

  const bool is_gather = op.opcode == Opcode::kGather;
  const int64_t vector_axis = axes.index_vector;
  Value& operand = op.operands[is_gather ? 1 : op.shapes.size()];
  Tensor indices = Convert({operand, &builder}, ElementType::kI64);
  if (vector_axis == indices.rank()) indices = Reshape(indices, Join(indices.dims(), {1}));
  Tensors components;
  Tensor is_mine;
  for (const int64_t axis : axes.indexed) {
    const int64_t which = std::ssize(components);
    Tensor& index = components.emplace_back(SliceAxis(indices, vector_axis, which, which + 1));
    if (!is_split(axis)) continue;
    const auto size = static_cast<double>(op.operands[0].dims()[axis]);
    const auto tile_count = static_cast<double>(grid.Size(sharding.axes[axis]));
    if (is_gather) index = Min(Max(index, 0), size * tile_count - 1);
    const Tensor tile = StartOfTile(builder, grid, sharding.axes[axis], 0, 1);
    index = index - Broadcast(Convert(tile, index.type()) * size, index.dims());
    const Tensor is_inside = Ge(index, 0) & Lt(index, size);
    is_mine = is_mine ? is_mine & is_inside : is_inside;
  }
  operand = Concatenate(components, vector_axis);
  if (!is_gather) return builder.Add(std::move(op));

  const Dims batch_axes = OtherAxes(op.shape().rank(), axes.offsets);
  const Tensor picked = {builder.Add(std::move(op))[0], &builder};
  const Tensor mask = Reshape(is_mine, Pick(picked.dims(), batch_axes));
  const Tensor nothing = Constant(builder, IdentityOf(Opcode::kAdd, picked.type()));
  return {Select(Broadcast(mask, picked.dims(), batch_axes), picked,
                 Broadcast(nothing, picked.dims()))};
}

}  // namespace tenon::partition
