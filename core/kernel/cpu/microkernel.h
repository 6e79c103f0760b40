// The innermost loops of a matrix product: a subroutine that all products of one tile shape share.
#pragma once

#include "core/ir/loops.h"
#include "core/kernel/emit/emitter.h"

namespace tenon::cpu {

// A block of the result that stays in registers.
struct Tile {
  ElementType type;
  int rows;
  int vectors;
  int lanes;             // Of each vector.
  bool has_pairs;        // Each i32 of the operands holds the i16s of two steps.
  bool takes_any_depth;  // Not only multiples of 4, at the cost of more code.

  int columns() const { return vectors * lanes; }
  int size() const { return rows * columns(); }
};

// The tile that wastes the least.
Tile ChooseTile(const Emitter& emitter, ElementType type, const ProductSizes& sizes,
                bool has_pairs);

// Computes one row of tiles. The left matrix is read where it lies, as any layout whose address is
// a row's part plus a column's part allows: that covers the windows of a convolution too.
struct TileRow {
  Reg lhs;
  // I64s: where each row of this tile and of the next starts, then an offset for each step of the
  // depth.
  Reg lhs_offsets;
  Reg panels;  // The right matrix, packed as [panel][step][column of the tile].
  int64_t panel_size;
  Index panel_count;
  Index depth;
  Memory sums;       // As [panel][row of the tile][column of the tile].
  Index accumulate;  // If not 0, adds to the sums.
};
void EmitTileRow(Emitter& emitter, const Tile& tile, const TileRow& row);

}  // namespace tenon::cpu
