// A block of totals that a group's matrix units hold, and the shared memory that they read.
#pragma once

#include "core/kernel/gpu/slabs.h"
#include "core/target/matrix_blocks.h"

namespace tenon::gpu {

struct SharedMatrix {
  Index PositionOf(const Place& place) const {
    return place.line * line_stride + place.step * step_stride;
  }

  Memory memory;
  int64_t line_stride;
  int64_t step_stride;
};

// The totals start at zero. A *band* is one row of fragments in each subgroup; their rows adjoin.
class Fragments {
 public:
  Fragments(Emitter& emitter, const Team& team, const FragmentGrid& grid);

  void AddProduct(const SharedMatrix& left, const SharedMatrix& right, int64_t depth);

  int64_t band_rows() const { return grid_.down * grid_.unit.rows; }
  // With rows that are PitchOfTotals apart.
  void StoreBand(int64_t band, const Memory& memory);
  void StoreAll(const Memory& memory);

 private:
  Reg Load(bool is_left, const SharedMatrix& matrix, const Place& corner);
  Index FirstRow(int64_t band) const { return place_.first * grid_.unit.rows + band * band_rows(); }
  Index FirstColumn(int64_t number) const {
    return (place_.second * grid_.wide + number) * grid_.unit.columns;
  }

  Code& code_;
  IndexMath& math_;
  const FragmentGrid grid_;
  Reg is_used_;                    // Whether this thread's subgroup is one of the grid's.
  std::pair<Index, Index> place_;  // Where it is in that.
  Regs totals_;                    // By band, then by column.
};

}  // namespace tenon::gpu
