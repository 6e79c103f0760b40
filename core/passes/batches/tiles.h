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
  std::optional<int64_t> axis = {};  // Without one, every trip sees all of it.
  bool is_updated = false;           // Only with an axis.
};

struct Tiling {
  int64_t size;  // Of the axes.
  int64_t tile;

  int64_t count() const { return CeilDiv(size, tile); }
};

// `body` gets the tile's number as an i32 and a tile of each array, and returns the new tiles. The
// results are the updated arrays, with the others as they were. If the last tile is short, it is
// filled up with copies of the first members.
using TileBody = std::function<Tensors(Tensor number, const Tensors& tiles)>;
Tensors ForEachTile(const std::vector<TiledArray>& arrays, Tiling tiling, const TileBody& body);

}  // namespace tenon
