// Triangular solves and factorisations of one matrix at a time, with a column in each lane. They
// are matrix products in all but their last steps: a tile of rows stays in registers while it takes
// its products with the rows above it, and is then solved with its own small triangle.
#include <algorithm>
#include <bit>

#include "core/kernel/cpu/linear_algebra.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/kernel/math/float_ops.h"

namespace tenon::cpu {
namespace {

// A panel's width is a multiple of the rows, so that a tile's triangle lies in one panel.
constexpr int kTileRows = 4;
constexpr int kTileRegisters = 2;
// From here on, taking a tile of steps in each trip repays the time to compile it.
constexpr int64_t kMinUnrolledRows = 128;

int PanelWidth(const Nest& nest, int64_t columns) {
  return static_cast<int>(
      std::min<int64_t>(kTileRegisters * nest.emitter.LanesFor(nest.hero->shape().type),
                        std::bit_floor<uint64_t>(columns)));
}

// A matrix in scratch, as [panel][row][lane]. Its rows are rounded up to whole tiles.
class Panels {
 public:
  // An element of the lower triangle whose products a tile takes.
  using Triangle = std::function<Reg(const Index& row, const Index& column)>;
  // Turns what is left of a row into its solution.
  using Solver = std::function<Reg(const Index& row, Reg rest)>;

  Panels(Nest& nest, int width, int64_t count, int64_t rows)
      : emitter_(nest.emitter),
        type_(nest.hero->shape().type),
        width_(width),
        rows_(RoundUp(rows, kTileRows)),
        memory_(emitter_.Scratch(type_, count * rows_ * width)) {}

  int width() const { return width_; }
  int64_t tiles() const { return rows_ / kTileRows; }
  Index Columns(const Index& panel) const { return panel * width_ + emitter_.math.Lane(width_); }

  Reg Get(const Index& panel, const Index& row) const {
    return emitter_.LoadInOrder(memory_, type_, Position(panel, row, emitter_.math.Lane(width_)));
  }
  void Put(const Index& panel, const Index& row, Reg value) const {
    emitter_.Store(memory_, type_, Position(panel, row, emitter_.math.Lane(width_)), value);
  }
  // Either index may have lanes, if they stay within one panel.
  Reg Element(const Index& row, const Index& column) const {
    const auto [panel, lane] = emitter_.math.DivMod(column, width_);
    return emitter_.LoadInOrder(memory_, type_, Position(panel, row, lane));
  }

  // For each row of the tile from `first` on, its products with the first `depth` rows.
  Regs Products(const Index& panel, const Index& first, int count, const Index& depth,
                const Triangle& triangle) const {
    const Totals totals(Regs(count, emitter_.code.Number(type_, 0)), width_);
    const auto [tiles, odd] = emitter_.math.DivMod(depth, kTileRows);
    const auto add = [&](const Index& from, int64_t steps) {
      Regs sums = totals.Get();
      for (int64_t i = 0; i < steps; ++i)
        AddProducts(sums, first, 0, from + i, Get(panel, from + i), triangle);
      totals.Set(sums);
    };
    if (rows_ >= kMinUnrolledRows && odd == 0) {
      emitter_.For(0, tiles, [&](const Index& tile) { add(tile * kTileRows, kTileRows); });
    } else {
      emitter_.For(0, depth, [&](const Index& k) { add(k, 1); });
    }
    return totals.Get();
  }

  // `sums` are the tile's products with all rows above it.
  void Solve(const Index& panel, const Index& first, Regs sums, const Triangle& triangle,
             const Solver& solve) const {
    for (int i = 0; i < std::ssize(sums); ++i) {
      const Reg x = solve(first + i, Get(panel, first + i) - sums[i]);
      Put(panel, first + i, x);
      AddProducts(sums, first, i + 1, first + i, x, triangle);
    }
  }

 private:
  Index Position(const Index& panel, const Index& row, const Index& lane) const {
    return (panel * rows_ + row) * width_ + lane;
  }

  // Adds the terms of row k, which is `x`, to the tile's sums from number `begin` on.
  void AddProducts(Regs& sums, const Index& first, int begin, const Index& k, Reg x,
                   const Triangle& triangle) const {
    for (int i = begin; i < std::ssize(sums); ++i)
      sums[i] = MultiplyAdd(triangle(first + i, k), x, sums[i]);
  }

  Emitter& emitter_;
  const ElementType type_;
  const int width_;
  const int64_t rows_;
  const Memory memory_;
};

// The panels of a block share each row of the triangle, and stay in the cache.
void SolveBlock(Nest& nest, const Panels& panels, const Index& batch, const Interval& own) {
  Emitter& emitter = nest.emitter;
  const TriangularSystem system(MatrixClaimOf(*nest.hero));
  const int width = panels.width();
  const Index count = emitter.math.Clamp(own.end - own.begin, {0, INT32_MAX});
  const auto for_each_row = [&](const auto& body) {
    emitter.For(0, count, [&](const Index& panel) {
      const Index side =
          emitter.math.Clamp((own.begin + panel) * width, {0, system.sides() - width}) +
          emitter.math.Lane(width);
      emitter.For(0, system.unknowns(), [&](const Index& row) {
        body(panel, row, Join({batch}, system.InSides(row, side)));
      });
    });
  };
  const auto triangle = [&](const Index& row, const Index& column) {
    return nest.evaluator.At(nest.hero->operands[0], Join({batch}, system.InTriangle(row, column)));
  };
  const auto solve_rows = [&](const Index& first, int rows) {
    emitter.For(0, count, [&](const Index& panel) {
      // Hoisted from this loop, the triangle's elements would only be spilled.
      const Code::StableLoads in_this_loop(emitter.code);
      panels.Solve(panel, first, panels.Products(panel, first, rows, first, triangle), triangle,
                   [&](const Index& k, Reg rest) {
                     return system.has_unit_diagonal() ? rest : rest / triangle(k, k);
                   });
    });
  };

  for_each_row([&](const Index& panel, const Index& row, const Indices& at) {
    panels.Put(panel, row, nest.evaluator.At(nest.hero->operands[1], at));
  });
  // The rows that fill no tile come first, where they need no products.
  const auto odd_rows = static_cast<int>(system.unknowns() % kTileRows);
  if (odd_rows > 0) solve_rows(0, odd_rows);
  emitter.For(0, system.unknowns() / kTileRows,
              [&](const Index& tile) { solve_rows(tile * kTileRows + odd_rows, kTileRows); });
  for_each_row([&](const Index& panel, const Index& row, const Indices& at) {
    nest.StoreResults(at, {panels.Get(panel, row)});
  });
}

int64_t EmitSolve(Nest& nest) {
  const Target& target = nest.emitter.target;
  const TriangularSystem system(MatrixClaimOf(*nest.hero));
  const int64_t batch = nest.hero->shape().dims[0];
  const int width = PanelWidth(nest, system.sides());
  const int64_t count = CeilDiv(system.sides(), width);
  const int64_t panel_bytes = system.unknowns() * width * ByteSize(nest.hero->shape().type);
  const int64_t cached = std::max<int64_t>(1, target.cache_bytes / 2 / panel_bytes);
  const int64_t tasks = std::min<int64_t>(nest.max_tasks, target.parallel_units);
  const int64_t blocks = std::min(count, RoundUp(CeilDiv(count, cached), CeilDiv(tasks, batch)));
  const Panels panels(nest, width, CeilDiv(count, blocks), system.unknowns());
  return ForEachIndex(nest.emitter, {batch, blocks}, {}, {.max_tasks = nest.max_tasks},
                      [&](const Indices& block, int) {
                        SolveBlock(nest, panels, block[0],
                                   Share(nest.emitter, count, block[1], blocks));
                      });
}

// One square matrix. Nothing that is stored depends on the padding past its last row and column.
class Square {
 public:
  Square(Nest& nest, Index batch)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        type_(nest.hero->shape().type),
        batch_(std::move(batch)),
        size_(nest.hero->shape().dims[1]),
        columns_{size_, std::max(kTileRows, PanelWidth(nest, size_))},
        panels_(nest, columns_.lanes, columns_.steps(), size_) {}

  // Computes the upper factor, a tile of rows at a time.
  void EmitCholesky(bool lower) const {
    const int width = panels_.width();
    Load(/*transposes=*/lower, /*upper_alone=*/true);
    const auto triangle = [&](const Index& row, const Index& k) { return panels_.Element(k, row); };
    emitter_.For(0, panels_.tiles(), [&](const Index& tile) {
      const Index first = tile * kTileRows;
      const Index own_panel = math_.DivMod(first, width).first;
      emitter_.For(own_panel, columns_.steps(), [&](const Index& panel) {
        const auto solve = [&](const Index& k, Reg rest) {
          const Reg is_diagonal = math_.IsWithin(panels_.Columns(panel) - k, {0, 0});
          emitter_.code.If(math_.IsWithin(panel - own_panel, {0, 0}),
                           [&] { panels_.Put(panel, k, Sqrt(rest)); });
          const Reg root = panels_.Element(k, k);
          return Select(is_diagonal, root, rest / root);
        };
        panels_.Solve(panel, first, panels_.Products(panel, first, kTileRows, first, triangle),
                      triangle, solve);
      });
    });
    // A pivot that is not positive spoils all later ones.
    const Reg succeeded = Gt(panels_.Element(size_ - 1, size_ - 1), 0);
    Store([&](const Index& row, const Index& column, int lanes) {
      const Index offset = lower ? row - column : column - row;
      const Index nearest =
          lower ? offset + math_.Lane(lanes) : offset - math_.Lane(lanes) + (lanes - 1);
      const Reg zero = emitter_.code.Number(type_, 0);
      const Totals value({zero}, lanes);
      emitter_.code.If(math_.IsWithin(nearest, {0, size_}), [&] {
        const Reg u = lower ? panels_.Element(column, row) : panels_.Element(row, column);
        value.Set({Select(math_.IsWithin(offset, {0, size_}), u, zero)});
      });
      return Select(succeeded, value.Get()[0], ConstantLike(zero, kNan));
    });
  }

  // A panel takes its products with all earlier ones, and is then factorised by itself.
  void EmitLu() const {
    const Memory permutation = nest_.results[2];
    Load(/*transposes=*/false, /*upper_alone=*/false);
    emitter_.For(0, size_, [&](const Index& i) { StoreNumber(permutation, i, math_.ToReg(i)); });
    const auto triangle = [&](const Index& row, const Index& k) { return panels_.Element(row, k); };
    emitter_.For(0, columns_.steps(), [&](const Index& panel) {
      const Index start = panel * panels_.width();
      emitter_.For(0, panels_.tiles(), [&](const Index& tile) {
        const Index first = tile * kTileRows;
        const Reg is_above = Lt(math_.ToReg(first), math_.ToReg(start));
        const Reg tiles =
            Min(math_.ToReg(tile), math_.ToReg(panel * (panels_.width() / kTileRows)));
        const Index depth = math_.Variable(tiles, {0, panels_.tiles()}) * kTileRows;
        const Regs sums = panels_.Products(panel, first, kTileRows, depth, triangle);
        emitter_.code.If(is_above, [&] {
          panels_.Solve(panel, first, sums, triangle, [](const Index&, Reg rest) { return rest; });
        });
        emitter_.code.If(Not(is_above), [&] {
          for (int i = 0; i < kTileRows; ++i)
            panels_.Put(panel, first + i, panels_.Get(panel, first + i) - sums[i]);
        });
      });
      emitter_.For(start, math_.Clamp(start + panels_.width(), {0, size_}), [&](const Index& k) {
        SwapRows(k, FindPivot(k));
        ClearColumn(panel, k);
      });
    });
    Store([&](const Index& row, const Index& column, int) { return panels_.Element(row, column); });
  }

 private:
  void Load(bool transposes, bool upper_alone) const {
    const int width = panels_.width();
    columns_.Run(emitter_, [&](const Index& first, int lanes) {
      const Index column = first + math_.Lane(lanes);
      const int64_t rows = panels_.tiles() * kTileRows;
      emitter_.For(
          0, upper_alone ? math_.Clamp(first + width, {0, rows}) : rows, [&](const Index& i) {
            const Index row = math_.Clamp(i, {0, size_ - 1});
            const Reg value =
                nest_.evaluator.At(nest_.hero->operands[0],
                                   {batch_, transposes ? column : row, transposes ? row : column});
            panels_.Put(math_.DivMod(first, width).first, i,
                        PadLanes(emitter_.code.Widen(value, lanes), width));
          });
    });
  }

  void Store(
      const std::function<Reg(const Index& row, const Index& column, int lanes)>& value) const {
    emitter_.For(0, size_, [&](const Index& row) {
      columns_.Run(emitter_, [&](const Index& first, int lanes) {
        const Index column = first + math_.Lane(lanes);
        emitter_.Store(nest_.results[0], type_, (batch_ * size_ + row) * size_ + column,
                       value(row, column, lanes));
      });
    });
  }

  void StoreNumber(const Memory& result, const Index& i, Reg number) const {
    emitter_.Store(result, ElementType::kI32, batch_ * size_ + i, Cast(number, ElementType::kI32));
  }

  // The first row from k on that has the largest magnitude in column k.
  Index FindPivot(const Index& k) const {
    const Totals best({math::Abs(panels_.Element(k, k)), math_.ToReg(k)}, 1);
    emitter_.For(k + 1, size_, [&](const Index& i) {
      const Reg size = math::Abs(panels_.Element(i, k));
      const Regs so_far = best.Get();
      best.Set({Max(size, so_far[0]), Select(Gt(size, so_far[0]), math_.ToReg(i), so_far[1])});
    });
    return math_.Variable(best.Get()[1], {0, size_ - 1});
  }

  void SwapRows(const Index& k, const Index& pivot) const {
    const Memory permutation = nest_.results[2];
    StoreNumber(nest_.results[1], k, math_.ToReg(pivot));
    const Reg first = emitter_.LoadInOrder(permutation, ElementType::kI32, batch_ * size_ + k);
    StoreNumber(permutation, k,
                emitter_.LoadInOrder(permutation, ElementType::kI32, batch_ * size_ + pivot));
    StoreNumber(permutation, pivot, first);
    emitter_.For(0, columns_.steps(), [&](const Index& panel) {
      const Reg upper = panels_.Get(panel, k);
      panels_.Put(panel, k, panels_.Get(panel, pivot));
      panels_.Put(panel, pivot, upper);
    });
  }

  // Within its panel. A column of zeros stays as it is.
  void ClearColumn(const Index& panel, const Index& k) const {
    const Reg head = panels_.Element(k, k);
    const Reg is_own = MaskOf(math_.IsWithin(panels_.Columns(panel) - k, {0, 0}), head);
    const Reg is_later = MaskOf(math_.IsWithin(panels_.Columns(panel) - k, {1, INT32_MAX}), head);
    const Reg divisor = Select(Eq(head, 0), ConstantLike(head, 1), head);
    const Reg negated_row = math::Negate(panels_.Get(panel, k));
    emitter_.For(k + 1, size_, [&](const Index& i) {
      const Reg factor = panels_.Element(i, k) / divisor;
      const Reg row = panels_.Get(panel, i);
      const Reg cleared = MultiplyAdd(factor, negated_row, row);
      panels_.Put(panel, i, Blend(is_later, cleared, Blend(is_own, factor, row)));
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const ElementType type_;
  const Index batch_;
  const int64_t size_;
  const VectorLoop columns_;
  const Panels panels_;
};

}  // namespace

int64_t EmitColumnsInLanes(Nest& nest) {
  const TenonClaim claim = MatrixClaimOf(*nest.hero);
  if (claim.op == TENON_CLAIM_TRIANGULAR_SOLVE) return EmitSolve(nest);
  return ForEachIndex(nest.emitter, {claim.batch}, {}, {.max_tasks = nest.max_tasks},
                      [&](const Indices& batch, int) {
                        const Square square(nest, batch[0]);
                        if (claim.op == TENON_CLAIM_LU) return square.EmitLu();
                        square.EmitCholesky((claim.flags & TENON_CLAIM_LOWER) != 0);
                      });
}

}  // namespace tenon::cpu
