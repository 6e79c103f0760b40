#include "core/kernel/cpu/microkernel.h"

#include <algorithm>
#include <limits>

#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

constexpr int kUnrolledSteps = 4;
// A microkernel that the program has already is worth this much of its speed.
constexpr double kReuseDiscount = 0.93;

enum MemoryArgument : uint8_t { kLhs, kLhsOffsets, kPanels, kSums, kMemoryCount };
enum ScalarArgument : uint8_t {
  kPanelSize,
  kPanelCount,
  kDepth,
  kSumsOffset,
  kAccumulate,
  kScalarCount
};

class Microkernel {
 public:
  Microkernel(const Tile& tile, bool use_fma) : tile_(tile), use_fma_(use_fma) {}

  Function Build() {
    const Code::StableLoads stable(code_);
    for (int row = 0; row < tile_.rows; ++row) rows_.push_back(LhsOffset(code_.Int(row)));
    code_.For(code_.Int(0), code_.Argument(kPanelCount), 1, [&](Reg panel) { EmitTile(panel); });
    Function function = code_.Finish();
    function.binding_count = kMemoryCount;
    function.argument_count = kScalarCount;
    return function;
  }

 private:
  Reg LhsOffset(Reg index) {
    return code_.Load(ElementType::kI64, code_.Binding(kLhsOffsets), index);
  }

  Reg LhsColumn(Reg step, int later) { return LhsOffset(step + (2 * tile_.rows + later)); }

  void EmitTile(Reg panel) {
    for (int i = 0; i < tile_.rows * tile_.vectors; ++i) {
      sums_.push_back(code_.Variable(code_.Widen(code_.Number(tile_.type, 0), tile_.lanes)));
    }
    const Reg start = panel * code_.Argument(kPanelSize);
    const Reg sums = code_.Binding(kSums);
    const Reg first = code_.Argument(kSumsOffset) + panel * tile_.size();
    // Each of the first panels fetches a row of the next tile, which would otherwise start cold.
    const Reg next_row = LhsOffset(Min(panel, tile_.rows - 1) + tile_.rows);
    const Reg depth = code_.Argument(kDepth);
    const Reg unrolled = depth & -kUnrolledSteps;
    code_.For(code_.Int(0), unrolled, kUnrolledSteps, [&](Reg step) {
      code_.Prefetch(tile_.type, code_.Binding(kLhs), next_row + LhsColumn(step, 0));
      for (int i = 0; i < kUnrolledSteps; ++i) EmitStep(start, step, i);
    });
    if (tile_.takes_any_depth)
      code_.For(unrolled, depth, 1, [&](Reg step) { EmitStep(start, step, 0); });

    code_.If(Ne(code_.Argument(kAccumulate), 0), [&] {
      for (int i = 0; i < std::ssize(sums_); ++i) {
        const Reg earlier =
            code_.LoadInOrder(tile_.type, sums, first + i * tile_.lanes, tile_.lanes);
        code_.Set(sums_[i], code_.Get(sums_[i]) + earlier);
      }
    });
    for (int i = 0; i < std::ssize(sums_); ++i)
      code_.Store(sums, first + i * tile_.lanes, code_.Get(sums_[i]));
  }

  void EmitStep(Reg panel_start, Reg step, int later) {
    const Reg position = panel_start + step * tile_.columns() + later * tile_.columns();
    Regs rhs;
    for (int v = 0; v < tile_.vectors; ++v) {
      rhs.push_back(Factors(kPanels, position + v * tile_.lanes, tile_.lanes));
    }
    const Reg column = LhsColumn(step, later);
    for (int row = 0; row < tile_.rows; ++row) {
      const Reg lhs = Factors(kLhs, rows_[row] + column, 1);
      for (int v = 0; v < tile_.vectors; ++v) {
        const Reg sum = sums_[row * tile_.vectors + v];
        code_.Set(sum, AddProduct(lhs, rhs[v], code_.Get(sum)));
      }
    }
  }

  // Pairs come as twice the lanes.
  Reg Factors(MemoryArgument memory, Reg position, int lanes) {
    if (!tile_.has_pairs) return code_.Load(tile_.type, code_.Binding(memory), position, lanes);
    const Reg halves =
        code_.Load(ElementType::kI16, code_.Binding(memory), position * 2, 2 * lanes);
    std::vector<int32_t> picks(2 * tile_.lanes);
    for (int lane = 0; lane < std::ssize(picks); ++lane) picks[lane] = lane % halves.lanes;
    return Cast(code_.Shuffle(halves, halves, picks), tile_.type);
  }

  Reg AddProduct(Reg lhs, Reg rhs, Reg sum) {
    if (!tile_.has_pairs) return use_fma_ ? Fma(lhs, rhs, sum) : sum + lhs * rhs;
    const Reg products = lhs * rhs;
    const auto every_other = [&](int first) {
      std::vector<int32_t> picks(tile_.lanes);
      for (int lane = 0; lane < tile_.lanes; ++lane) picks[lane] = first + 2 * lane;
      return code_.Shuffle(products, products, picks);
    };
    return sum + (every_other(0) + every_other(1));
  }

  const Tile tile_;
  const bool use_fma_;
  Code code_;
  Regs rows_;
  Regs sums_;
};

std::string NameOf(const Tile& tile) {
  return absl::StrCat("tile_", tile.has_pairs ? "pairs" : TypeName(tile.type), "_", tile.rows, "x",
                      tile.columns(), tile.takes_any_depth ? "_any" : "");
}

}  // namespace

Tile ChooseTile(const Emitter& emitter, ElementType type, const ProductSizes& sizes,
                bool has_pairs) {
  Tile best{};
  double least = std::numeric_limits<double>::infinity();
  for (const int rows : {6, 4, 8, 3}) {
    for (const int vectors : {4, 2, 3, 1}) {
      Tile tile{type, rows, vectors, emitter.LanesFor(type), has_pairs, /*takes_any_depth=*/true};
      tile.takes_any_depth =
          sizes.k % kUnrolledSteps != 0 || emitter.module.HasSubroutine(NameOf(tile));
      const int sums = rows * vectors;
      if (sums + vectors + (has_pairs ? 2 : 1) > emitter.target.vector_registers ||
          tile.columns() > TENON_MAX_LANES) {
        continue;
      }
      // Issue slots for one step: its multiply-adds, their latency, or its loads, plus a little
      // for the loads in any case, since they do not always hit the first cache.
      const double loads = rows + vectors + 1;
      const double step = std::max({1.0 * sums, 9.0, loads}) + 0.1 * loads;
      const double cost =
          step * static_cast<double>(CeilDiv(sizes.m, rows) * CeilDiv(sizes.n, tile.columns())) *
          (emitter.module.HasSubroutine(NameOf(tile)) ? kReuseDiscount : 1);
      if (cost < least) {
        least = cost;
        best = tile;
      }
    }
  }
  return best;
}

void EmitTileRow(Emitter& emitter, const Tile& tile, const TileRow& row) {
  const int subroutine = emitter.module.Subroutine(NameOf(tile), [&] {
    return Microkernel(tile, IsFloat(tile.type) && emitter.target.has_fast_fma).Build();
  });
  Regs arguments;
  for (const Index& scalar :
       Indices{row.panel_size, row.panel_count, row.depth, row.sums.offset, row.accumulate}) {
    arguments.push_back(emitter.math.ToReg(scalar));
  }
  emitter.code.Call(subroutine, {row.lhs, row.lhs_offsets, row.panels, row.sums.handle}, arguments);
}

}  // namespace tenon::cpu
