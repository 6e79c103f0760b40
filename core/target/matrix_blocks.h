// How the work of matrix units is cut into blocks that fit a group's registers and shared memory.
#pragma once

#include <optional>

#include "core/target/scores.h"

namespace tenon::gpu {

// A matrix in shared memory has a gap after each row, which staggers the rows among the banks. This
// is the distance between the starts of two rows, in elements.
inline int64_t PitchOfFactors(int64_t length, ElementType type) {
  return length + 16 / ByteSize(type);
}
inline int64_t PitchOfTotals(int64_t length) { return length + 8; }

// How subgroups share a block of totals: `down` by `across` of them each have `tall` by `wide`
// fragments.
struct FragmentGrid {
  int64_t rows() const { return down * tall * unit.rows; }
  int64_t columns() const { return across * wide * unit.columns; }

  MatrixUnit unit;
  int64_t down;
  int64_t across;
  int64_t tall;
  int64_t wide;
};

// For a tile whose sides are powers of two. A small one leaves some subgroups out.
FragmentGrid GridOfTile(const MatrixUnit& unit, int64_t rows, int64_t columns,
                        const Target& target);

// A block's operands pass through shared memory in slabs of `depth` steps, `stages` at a time.
struct MatrixBlock {
  int64_t rows;  // For a reduction, its lines.
  int64_t columns;
  int64_t depth;
  int stages;
  FragmentGrid grid = {};  // Of a product.
};

// For the hero of a region, which is a product for matrix units or takes scores. Operands that are
// not copied ahead wait in registers. Nothing if no block fits.
std::optional<MatrixBlock> ChooseMatrixBlock(const Op& hero, const std::optional<ScoreForm>& scores,
                                             bool is_copied_ahead, const Target& target);

}  // namespace tenon::gpu
