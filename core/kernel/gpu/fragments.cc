#include "core/kernel/gpu/fragments.h"

namespace tenon::gpu {

Fragments::Fragments(Emitter& emitter, const Team& team, const FragmentGrid& grid)
    : code_(emitter.code), math_(emitter.math), grid_(grid) {
  const int subgroup_size = emitter.target.subgroup_size;
  const Index subgroup = math_.DivMod(team.member, subgroup_size).first;
  const Range used = {0, grid.down * grid.across - 1};
  is_used_ = math_.IsWithin(subgroup, used);
  place_ = math_.DivMod(math_.Clamp(subgroup, used), grid.across);
  const auto lanes = static_cast<int>(grid.unit.rows * grid.unit.columns / subgroup_size);
  const Reg zeros = code_.Widen(code_.Int(0, grid.unit.total_type()), lanes);
  for (int64_t i = 0; i < grid.tall * grid.wide; ++i) totals_.push_back(code_.Variable(zeros));
}

Reg Fragments::Load(bool is_left, const SharedMatrix& matrix, const Place& corner) {
  const Reg index = math_.ToReg(matrix.memory.offset + matrix.PositionOf(corner));
  return code_.MatrixLoad(grid_.unit.number, is_left, matrix.memory.handle, index,
                          is_left ? matrix.line_stride : matrix.step_stride,
                          is_left ? matrix.step_stride : matrix.line_stride);
}

void Fragments::AddProduct(const SharedMatrix& left, const SharedMatrix& right, int64_t depth) {
  code_.If(is_used_, [&] {
    for (int64_t step = 0; step < depth; step += grid_.unit.depth) {
      Regs columns;
      for (int64_t i = 0; i < grid_.wide; ++i) {
        columns.push_back(Load(/*is_left=*/false, right, {FirstColumn(i), step}));
      }
      auto total = totals_.begin();
      for (int64_t band = 0; band < grid_.tall; ++band) {
        const Reg rows = Load(/*is_left=*/true, left, {FirstRow(band), step});
        for (const Reg each : columns) {
          code_.Set(*total, code_.MatrixMultiply(grid_.unit.number, code_.Get(*total), rows, each));
          ++total;
        }
      }
    }
  });
}

void Fragments::StoreBand(int64_t band, const Memory& memory) {
  const int64_t pitch = PitchOfTotals(grid_.columns());
  code_.If(is_used_, [&] {
    for (int64_t i = 0; i < grid_.wide; ++i) {
      code_.MatrixStore(grid_.unit.number, memory.handle,
                        math_.ToReg(memory.offset + FirstRow(0) * pitch + FirstColumn(i)), pitch,
                        code_.Get(totals_[band * grid_.wide + i]));
    }
  });
}

void Fragments::StoreAll(const Memory& memory) {
  const int64_t band_size = band_rows() * PitchOfTotals(grid_.columns());
  for (int64_t band = 0; band < grid_.tall; ++band) {
    StoreBand(band, {memory.handle, memory.offset + band * band_size});
  }
}

}  // namespace tenon::gpu
