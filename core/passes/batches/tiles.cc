#include "core/passes/batches/tiles.h"

#include <algorithm>

#include "core/ir/ops/factorization.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

Tensor FilledUp(const TiledArray& array, Tiling tiling) {
  const int64_t missing = tiling.count() * tiling.tile - tiling.size;
  if (!array.axis || missing == 0) return array.whole;
  return Concatenate({array.whole, SliceAxis(array.whole, *array.axis, 0, missing)}, *array.axis);
}

Tensors StartsOf(const TiledArray& array, Tensor first) {
  Tensors starts(array.whole.rank(), SplatLike(first, 0));
  starts[*array.axis] = first;
  return starts;
}

Tensor TileOf(const TiledArray& array, Tensor state, Tensor first, int64_t tile) {
  Shape shape = array.whole.shape();
  if (!array.is_cut && (array.axis || array.is_updated)) return state;
  if (array.is_cut) shape.dims[*array.axis] = tile;
  if (const Literal* constant = ConstantOf(array.whole);
      constant != nullptr && constant->is_splat()) {
    return Constant(*state.builder, constant->WithShape(shape));
  }
  return array.is_cut ? DynamicSlice(state, StartsOf(array, first), shape.dims) : state;
}

}  // namespace

bool MayRunInTiles(const Op& op) {
  return !HasEffects(op) && !SpansDevices(op) && !HasOp(op, [](const Op& inner) {
    return (inner.opcode == Opcode::kCustomCall && !IsFactorization(inner)) ||
           std::ranges::count(inner.shapes, ElementType::kToken, &Shape::type) > 0;
  });
}

Tensors ForEachTile(const std::vector<TiledArray>& arrays, Tiling tiling, const TileBody& body) {
  Builder& builder = *arrays[0].whole.builder;
  Tensors state = {Splat(builder, {ElementType::kI32, {}}, 0)};
  Dims unread;
  for (const TiledArray& array : arrays) {
    if (array.is_unread) unread.push_back(std::ssize(state));
    state.push_back(FilledUp(array, tiling));
  }
  const Shapes shapes = ShapesOf(ToValues(state));
  const Region condition = MakeRegion(builder, shapes, [&](const Tensors& now) {
    return Tensors{Lt(now[0], static_cast<double>(tiling.count()))};
  });
  const Region trip = MakeRegion(builder, shapes, [&](Tensors now) {
    const Tensor first = Convert(now[0], ElementType::kI64) * static_cast<double>(tiling.tile);
    Tensors tiles;
    for (size_t i = 0; i < arrays.size(); ++i) {
      tiles.push_back(TileOf(arrays[i], now[1 + i], first, tiling.tile));
    }
    tiles = body(first, tiles);
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (!arrays[i].is_updated) continue;
      now[1 + i] = arrays[i].is_cut
                       ? DynamicUpdateSlice(now[1 + i], tiles[i], StartsOf(arrays[i], first))
                       : tiles[i];
    }
    now[0] = now[0] + 1;
    return now;
  });
  Attributes attrs;
  attrs.Set(Attr::kTripCount, tiling.count());
  attrs.Set(Attr::kIndependentTrips, true);
  if (!unread.empty()) attrs.Set(Attr::kUnreadStates, unread);
  state = Emit(Opcode::kWhile, state, attrs, {condition, trip}, shapes);
  Tensors results;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const TiledArray& array = arrays[i];
    const Tensor result = array.is_updated ? state[1 + i] : array.whole;
    results.push_back(array.axis ? SliceAxis(result, *array.axis, 0, tiling.size) : result);
  }
  return results;
}

}  // namespace tenon
