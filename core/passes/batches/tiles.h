// A loop over the tiles of some arrays, whose trips threads may share.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/ir/tensor.h"

namespace tenon {

// Whether the op may run more than once, and at the same time as itself.
bool MayRunInTiles(const Op& op);

struct TiledArray {
  Tensor whole;
  std::optional<int64_t> axis = {};  // That the tiles divide.
  bool is_updated = false;
  // A trip gets a copy of its tile. Otherwise it gets all, and must change only its own part.
  bool is_cut = axis.has_value();
  bool is_unread = false;  // The trips overwrite all of it.
};

// An array that the trips fill, each its own part.
inline TiledArray OverwrittenArray(Builder& builder, const Shape& shape) {
  return {.whole = Splat(builder, shape, 0), .is_updated = true, .is_unread = true};
}

struct Tiling {
  int64_t size;  // Of the axes.
  int64_t tile;

  int64_t count() const { return CeilDiv(size, tile); }
};

// `body` gets the index of the tile's first member as an i64 and the arrays, and returns them as it
// leaves them. If the last tile is short, the axes are filled up with copies of the first members.
using TileBody = std::function<Tensors(Tensor first, const Tensors& arrays)>;
Tensors ForEachTile(const std::vector<TiledArray>& arrays, Tiling tiling, const TileBody& body);

}  // namespace tenon
