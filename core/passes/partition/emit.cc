#include "core/passes/partition/emit.h"

#include <algorithm>

namespace tenon {

Tensor DeviceId(Builder& builder) {
  return {builder.Add({.opcode = Opcode::kDeviceId})[0], &builder};
}

Tensor ForThisDevice(Builder& builder, const Dims& table) {
  if (std::ranges::count(table, table[0]) == std::ssize(table)) {
    return Splat(builder, {ElementType::kI32, {}}, static_cast<double>(table[0]));
  }
  const Tensor all =
      Constant(builder, Literal::FromInts({ElementType::kI32, {std::ssize(table)}}, table));
  return Reshape(DynamicSlice(all, {DeviceId(builder)}, {1}), {});
}

Tensor StartOfTile(Builder& builder, const partition::Grid& grid, const partition::Splits& splits,
                   int64_t first, int64_t step) {
  Dims starts = grid.Positions(splits);
  for (int64_t& start : starts) start = first + start * step;
  return ForThisDevice(builder, grid.ForEachDevice(starts));
}

Tensor PlacesInTile(Builder& builder, const partition::Grid& grid, const Dims& dims, int64_t axis,
                    const partition::Splits& splits, int64_t first, int64_t step) {
  return Iota(builder, {ElementType::kI32, dims}, axis) +
         Broadcast(StartOfTile(builder, grid, splits, first, step), dims);
}

Tensor SelectWhole(Tensor condition, Tensor a, Tensor b) {
  return Select(Broadcast(condition, a.dims()), a, b);
}

Tensor Collective(Opcode opcode, Tensor x, const Groups& groups, Attributes attrs,
                  const Region& reducer) {
  attrs.Set(Attr::kDeviceGroups, ToTable(groups));
  return Emit(opcode, {x}, std::move(attrs),
              reducer ? std::vector{reducer} : std::vector<Region>{})[0];
}

Tensor AllReduceInShares(Tensor x, const Groups& groups,
                         const std::function<Tensor(Tensor rows)>& reduce_scatter) {
  const int64_t devices = std::ssize(groups[0]);
  const int64_t count = x.shape().elements();
  const int64_t share = CeilDiv(count, devices);
  const Tensor padded = PadAxisWithZeros(Reshape(x, {count}), 0, 0, devices * share - count);
  const Tensor total = Reshape(reduce_scatter(Reshape(padded, {devices, share})), {1, share});
  const Tensor totals = Collective(Opcode::kAllGather, total, groups, {{Attr::kDimension, 0}});
  return Reshape(SliceAxis(Reshape(totals, padded.dims()), 0, 0, count), x.dims());
}

}  // namespace tenon
