// The innermost loops of a matrix product: a subroutine that all products of one tile shape share.
#pragma once

#include <optional>

#include "core/kernel/emit/fusion_body.h"
#include "core/target/products.h"

namespace tenon::cpu {

// The right matrices of a product, as a pass has packed them.
struct PackedPanels {
  // Nothing, if the fusion's product has none.
  static std::optional<PackedPanels> Of(FusionBody& body);

  Memory memory;
  Reg are_there;  // In this run.
};

struct Tile : TileShape {
  ElementType type;
  std::optional<TenonDotKind> dot_kind;
  bool has_unsigned_rhs;
  bool takes_any_depth;  // Not only multiples of 4, at the cost of more code.
  bool fetches_panels;   // Those that later calls need, which lie far from the cache.

  // Of an element of the operands. With a dot instruction, that holds the factors of one step.
  ElementType step_type() const { return dot_kind ? ElementType::kU32 : type; }
};

// For the fusion's product, or a part of it that has these sizes.
Tile ChooseTile(const FusionBody& body, const ProductSizes& sizes);

// Computes one row of tiles. The left matrix is read where it lies, as any layout whose address is
// a row's part plus a column's part allows: that covers the windows of a convolution too.
struct TileRow {
  Memory lhs;
  // I64s: where each row of this tile and of the next starts, then an offset for each step of the
  // depth.
  Reg lhs_offsets;
  Memory panels;  // The right matrix, packed as [panel][step][column of the tile].
  int64_t panel_size;
  Index panel_count;
  Index depth;
  Memory sums;       // As [panel][row of the tile][column of the tile].
  Index accumulate;  // If not 0, adds to the sums.
  // Successive rows of tiles, numbered from 0, each fetch a part of what lies so far past a panel.
  Index distance_ahead = 0;
  Index number = 0;
};
void EmitTileRow(Emitter& emitter, const Tile& tile, const TileRow& row);

}  // namespace tenon::cpu
