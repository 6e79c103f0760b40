// Dots and convolutions as a cache-blocked matrix product. A task owns a block of the result. For
// each block of the depth it packs the right matrix into panels that fill half of its cache, and
// passes the left matrix's rows over them, a tile's worth at a time. Packing evaluates the fused
// producers, and the last pass over a row of tiles is followed by the fused consumers. In a run
// that has panels packed beforehand, it takes a few of those at a time, and fetches the next
// meanwhile.
//
//                    panel: a tile's columns, over one block of the depth's steps
//                    +----+----+----+
//                    |    |    |    |  right matrix, packed
//   +-----------+    +----+----+----+
//   | strip of  |    |tile|    |    |
//   |   tiles   |    +----+----+----+  one task's block of the result
//   +-----------+    |    |    |    |
//    left matrix     +----+----+----+
#include <algorithm>

#include "core/kernel/cpu/microkernel.h"
#include "core/kernel/cpu/product_form.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/product.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxBlockColumns = 2048;
// For a product that is shallow or has few rows, so that its sums stay in the first cache.
constexpr int64_t kMaxColumnsOfLightBlock = 512;
// Partial sums wait in scratch between blocks of the depth; this bounds their rows.
constexpr int64_t kMaxBlockRows = 2048;
// The tiles of the left matrix that are packed together, so that whole cache lines are used.
constexpr int64_t kPackedTiles = 16;
// Packing fetches this many steps ahead, where each lies far from the last.
constexpr int64_t kStepsAhead = 8;
// A row of tiles takes at least so many multiplications for each row, to repay its table.
constexpr int64_t kLeastWorkOfCall = 16384;
// It takes one more packed panel for each so many rows, which are read again for each call.
constexpr int64_t kRowsPerPanelOfCall = 32;

class TiledProduct {
 public:
  explicit TiledProduct(Nest& nest)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        type_(nest.hero->shape().type),
        sizes_(ChooseForm(nest)),
        live_(nest, sizes_),
        matrices_(nest, sizes_.transposed),
        tile_(ChooseTile(nest, sizes_)),
        packed_(PackedPanels::Of(nest)),
        has_packed_(packed_ ? packed_->are_there : emitter_.code.Int(0, ElementType::kBool)),
        tile_count_(CeilDiv(sizes_.m, tile_.rows)),
        panel_count_(CeilDiv(sizes_.n, tile_.columns())),
        lhs_in_place_(CanReadLhsInPlace(nest, sizes_)),
        packs_lhs_by_rows_(!lhs_in_place_ && IsContiguousInDepth(nest, /*lhs=*/true, sizes_)),
        tiles_per_strip_(!lhs_in_place_ && !packs_lhs_by_rows_ && tile_.lanes % tile_.rows == 0
                             ? tile_.lanes / tile_.rows
                             : 1),
        strip_count_(CeilDiv(tile_count_, tiles_per_strip_)) {
    ChooseBlocks();
  }

  int64_t Emit() {
    const int64_t panels = CeilDiv(panel_count_, column_blocks_);
    const int64_t tiles =
        depth_blocks_ == 1 ? 1 : CeilDiv(strip_count_, row_blocks_) * tiles_per_strip_;
    sums_stride_ = panels * tile_.size();
    sums_ = emitter_.Scratch(type_, tiles * sums_stride_);
    panels_ = emitter_.Scratch(type_, panels * PanelSize());
    lhs_offsets_ = emitter_.Scratch(ElementType::kI64, 2 * tile_.rows + block_depth_);
    if (!lhs_in_place_) packed_lhs_ = emitter_.Scratch(type_, kPackedTiles * PackedTileSize());
    return ForEachIndex(
        emitter_, {sizes_.batch, row_blocks_, column_blocks_}, {},
        {.max_tasks = std::min<int64_t>(nest_.max_tasks, tasks_)}, [&](const Indices& block, int) {
          batch_ = block[0];
          const Interval strips = Share(emitter_, strip_count_, block[1], row_blocks_);
          const Interval panels = Share(emitter_, panel_count_, block[2], column_blocks_);
          tiles_ = TilesOf(Limited(emitter_, strips, live_.m, StripRows()));
          own_panels_ = Limited(emitter_, panels, live_.n, tile_.columns());
          emitter_.For(0, LiveDepthBlocks(), [&](const Index& i) { EmitBlock(i); });
          if (live_.has_zeros) EmitZeros(TilesOf(strips), panels);
        });
  }

 private:
  // The elements of an operand at some terms of the depth.
  using Terms = std::function<Reg(const Index& term)>;
  Terms Row(const Index& row) {
    return [this, row](const Index& term) { return matrices_.Lhs(batch_, row, term); };
  }
  Terms Column(const Index& column) {
    return [this, column](const Index& term) { return matrices_.Rhs(batch_, term, column); };
  }

  Reg BitsOfFactors(Reg factors) const {
    const ElementType type = nest_.hero->operands[0].type();
    const Reg stored = IsFloat(type) ? ToStorage(factors, type) : factors;
    return Bitcast(stored, IntegerType(BitWidth(type), /*is_signed=*/false));
  }

  // One step, for a vector of rows or columns.
  Reg StepOf(const Terms& terms, const Index& step) {
    if (sizes_.factors == 1) return terms(step);
    const Range all = {0, sizes_.terms - 1};
    Reg word = emitter_.code.Int(0, ElementType::kU32);
    for (int i = 0; i < sizes_.factors; ++i) {
      const Index term = step * sizes_.factors + i;
      const int shift = 32 / sizes_.factors * i;
      const Reg bits = Cast(BitsOfFactors(terms(math_.Clamp(term, all))), ElementType::kU32);
      word = word | Select(math_.IsWithin(term, all), bits << shift, ConstantLike(bits, 0));
    }
    return word;
  }

  // The block's steps, a vector at a time. `body` gets the first and their number, and a function
  // that gives them for a row or column.
  using StepsOf = std::function<Reg(const Terms&)>;
  void ForEachVectorOfSteps(const std::function<void(const Index&, int, const StepsOf&)>& body) {
    const VectorLoop loop{sizes_.terms, tile_.lanes * sizes_.factors};
    loop.Run(emitter_, step_vectors_, [&](const Index& first, int count) {
      const auto steps = static_cast<int>(CeilDiv(count, sizes_.factors));
      body(math_.DivMod(first, sizes_.factors).first, steps, [&](const Terms& terms) {
        const Reg factors = emitter_.code.Widen(terms(first + math_.Lane(count)), count);
        if (sizes_.factors == 1) return factors;
        // Only memory can regroup the bytes of a vector.
        const Memory words = emitter_.Scratch(ElementType::kU32, steps);
        const Reg bits = PadLanes(BitsOfFactors(factors), steps * sizes_.factors);
        emitter_.Store(words, bits.type, math_.Lane(bits.lanes), bits);
        return emitter_.LoadInOrder(words, ElementType::kU32, math_.Lane(steps));
      });
    });
  }

  Interval TilesOf(const Interval& strips) {
    return {strips.begin * tiles_per_strip_,
            math_.Clamp(strips.end * tiles_per_strip_, {0, tile_count_})};
  }
  Index LiveDepthBlocks() { return math_.DivMod(live_.k + (block_depth_ - 1), block_depth_).first; }

  int64_t PanelSize() const { return block_depth_ * tile_.columns(); }
  int StripRows() const { return tiles_per_strip_ * tile_.rows; }
  int64_t PackedTileSize() const { return block_depth_ * tile_.rows; }

  // The depth's blocks fix the order of the sums, so they do not depend on the number of threads.
  void ChooseBlocks() {
    const int64_t max_depth = (lhs_in_place_ ? 1536 : 768) / ByteSize(type_);
    block_depth_ =
        RoundUp(CeilDiv(sizes_.k, CeilDiv(sizes_.k, max_depth)), std::max(4, tile_.lanes));
    depth_blocks_ = CeilDiv(sizes_.k, block_depth_);
    const int64_t cache = std::max<int64_t>(emitter_.target.cache_bytes, 256 << 10);
    const bool is_light =
        sizes_.k < kMinLongDepth || sizes_.m <= emitter_.target.tuning.max_few_rows;
    const int64_t columns = std::min(is_light ? kMaxColumnsOfLightBlock : kMaxBlockColumns,
                                     cache / 2 / block_depth_ / ByteSize(type_));
    column_blocks_ = CeilDiv(panel_count_, std::max<int64_t>(1, columns / tile_.columns()));
    row_blocks_ = depth_blocks_ == 1 ? 1 : CeilDiv(sizes_.m, kMaxBlockRows);

    // More row blocks pack the right matrix more often; more column blocks reread the left,
    // which costs as much if that is packed too.
    const int64_t units = std::min<int64_t>(nest_.max_tasks, emitter_.target.parallel_units);
    for (;;) {
      const int64_t width = (lhs_in_place_ ? 2 : 1) * sizes_.n / column_blocks_;
      const int64_t rows = sizes_.m / row_blocks_;
      // With a packed copy only the bytes count, and a thread's rows tend to be in its cache.
      const bool is_tall = packed_ ? rows * (sizes_.k + sizes_.n) >= sizes_.k * sizes_.n
                                   : rows >= std::min(width, 8 * sizes_.k);
      const bool cuts_rows =
          row_blocks_ < strip_count_ && (is_tall || column_blocks_ == panel_count_);
      // A shallow product mostly stores. Threads that shared its rows would each prefetch the
      // other's part of them.
      const bool needs_own_rows = cuts_rows && is_tall && sizes_.k < kMinLongDepth;
      tasks_ = sizes_.batch * row_blocks_ * (needs_own_rows ? 1 : column_blocks_);
      if (tasks_ % units == 0 || tasks_ >= 8 * units) break;
      if (cuts_rows) {
        ++row_blocks_;
      } else if (column_blocks_ < panel_count_) {
        ++column_blocks_;
      } else {
        break;
      }
    }
  }

  void EmitBlock(const Index& depth_block) {
    const auto part = [&](int64_t step_size) {
      const int64_t count = block_depth_ / step_size;
      const Index end = math_.Clamp((depth_block + 1) * count, {0, CeilDiv(sizes_.k, step_size)});
      return Limited(emitter_, {depth_block * count, end}, live_.k, step_size);
    };
    steps_ = part(1);
    step_vectors_ = part(tile_.lanes);
    if (emitter_.code.ConstantBits(has_packed_) != 1) {
      const bool by_columns = IsContiguousInDepth(nest_, /*lhs=*/false, sizes_);
      emitter_.code.If(Not(has_packed_),
                       [&] { by_columns ? PackRhsByColumns() : PackRhsByRows(); });
    }
    emitter_.For(steps_.begin, steps_.end, [&](const Index& step) {
      emitter_.Store(lhs_offsets_, ElementType::kI64, step - steps_.begin + 2 * tile_.rows,
                     math_.ToReg(LhsColumn(step)));
    });
    if (lhs_in_place_) return MultiplyTiles(tiles_, depth_block);
    const Index groups =
        math_.DivMod(tiles_.end - tiles_.begin + (kPackedTiles - 1), kPackedTiles).first;
    emitter_.For(0, groups, [&](const Index& group) {
      const Index first = math_.Clamp(tiles_.begin + group * kPackedTiles, {0, tile_count_ - 1});
      const Reg end = Min(math_.ToReg(first + kPackedTiles), math_.ToReg(tiles_.end));
      const Interval packed = {first, math_.Variable(end, {0, tile_count_})};
      PackLhs(packed);
      MultiplyTiles(packed, depth_block);
    });
  }

  int64_t PanelsOfCall() const {
    return std::max(CeilDiv(sizes_.m, kRowsPerPanelOfCall), CeilDiv(kLeastWorkOfCall, PanelSize()));
  }

  void MultiplyTiles(const Interval& tiles, const Index& depth_block) {
    const int64_t most = CeilDiv(panel_count_, column_blocks_);
    const Reg at_once = Select(has_packed_, emitter_.code.Int(std::min(most, PanelsOfCall())),
                               emitter_.code.Int(most));
    const auto multiply = [&] {
      emitter_.For(tiles.begin, tiles.end,
                   [&](const Index& tile) { EmitTiles(tile, tile - tiles.begin, depth_block); });
    };
    active_panels_ = own_panels_;
    if (emitter_.code.ConstantBits(at_once) == most) return multiply();
    const Reg end = math_.ToReg(own_panels_.end);
    const Reg next = emitter_.code.Variable(math_.ToReg(own_panels_.begin));
    emitter_.code.Loop([&] {
      const Reg first = emitter_.code.Get(next);
      emitter_.code.BreakIf(Ge(first, end));
      emitter_.code.Set(next, first + at_once);
      active_panels_ = {math_.Variable(first, {0, panel_count_ - 1}),
                        math_.Variable(Min(first + at_once, end), {0, panel_count_})};
      multiply();
    });
  }

  // Where an element of the right matrix goes, for a column in the panel.
  Index InPanel(const Index& panel, const Index& step, const Index& column) const {
    return (panel - own_panels_.begin) * PanelSize() + (step - steps_.begin) * tile_.columns() +
           column;
  }

  bool IsLarge(int64_t extent) const {
    return sizes_.factors == 1 && extent * sizes_.k * ByteSize(type_) > kSmallMatrixBytes &&
           extent * ByteSize(type_) >= kConflictingStride;
  }
  Index StepAhead(const Index& step) { return math_.Clamp(step + kStepsAhead, {0, sizes_.k - 1}); }

  void Prefetch(const std::optional<Memory>& start, int64_t elements) {
    for (int64_t i = 0; start && i < elements; i += kCacheLine / ByteSize(type_)) {
      emitter_.code.Prefetch(type_, start->handle, math_.ToReg(start->offset + i));
    }
  }

  void PackRhsByRows() {
    const int width = tile_.columns();
    emitter_.For(steps_.begin, steps_.end, [&](const Index& step) {
      VectorLoop{sizes_.n, width}.Run(emitter_, own_panels_, [&](const Index& first, int lanes) {
        if (IsLarge(sizes_.n)) Prefetch(matrices_.LocateRhs(batch_, StepAhead(step), first), lanes);
        const Reg values = StepOf(Column(first + math_.Lane(lanes)), step);
        emitter_.Store(panels_, tile_.step_type(),
                       InPanel(math_.DivMod(first, width).first, step, math_.Lane(width)),
                       PadLanes(emitter_.code.Widen(values, lanes), width));
      });
    });
  }

  // Reads squares along the depth and transposes them. Columns past the end repeat the last.
  void PackRhsByColumns() {
    const int side = tile_.lanes;
    const auto pack_columns = [&](const Index& vector) {
      const auto in_panel = math_.DivMod(vector, tile_.vectors);
      ForEachVectorOfSteps([&](const Index& first, int lanes, const StepsOf& steps_of) {
        Regs square;
        for (int i = 0; i < side; ++i) {
          const Index column = math_.Clamp(vector * side + i, {0, sizes_.n - 1});
          square.push_back(PadLanes(steps_of(Column(column)), side));
        }
        square = TransposeSquare(square);
        for (int i = 0; i < lanes; ++i) {
          const Index columns = in_panel.second * side + math_.Lane(side);
          emitter_.Store(panels_, tile_.step_type(), InPanel(in_panel.first, first + i, columns),
                         square[i]);
        }
      });
    };
    emitter_.For(own_panels_.begin * tile_.vectors, own_panels_.end * tile_.vectors, pack_columns);
  }

  // A packed strip is [row][step] or [step][row], whichever the matrix is.
  Index LhsColumn(const Index& step) {
    if (!lhs_in_place_) return (step - steps_.begin) * (packs_lhs_by_rows_ ? 1 : StripRows());
    return matrices_.LocateLhs(0, 0, step)->offset - matrices_.LocateLhs(0, 0, 0)->offset;
  }

  Index PackedRow(const Index& tile, const Index& row) {
    if (packs_lhs_by_rows_) return tile * PackedTileSize() + row * block_depth_;
    const std::pair<Index, Index> place =
        math_.DivMod(math_.Clamp(tile, {0, kPackedTiles - 1}), tiles_per_strip_);
    return place.first * (tiles_per_strip_ * PackedTileSize()) + place.second * tile_.rows + row;
  }

  Interval RowsOf(const Interval& tiles) {
    return {tiles.begin * tile_.rows, math_.Clamp(tiles.end * tile_.rows, {0, sizes_.m})};
  }

  void PackLhs(const Interval& tiles) {
    const Interval rows = RowsOf(tiles);
    if (packs_lhs_by_rows_) {
      return emitter_.For(rows.begin, rows.end, [&](const Index& row) {
        ForEachVectorOfSteps([&](const Index& first, int lanes, const StepsOf& steps_of) {
          emitter_.Store(packed_lhs_, tile_.step_type(),
                         (row - rows.begin) * block_depth_ + LhsColumn(first + math_.Lane(lanes)),
                         steps_of(Row(row)));
        });
      });
    }
    const Interval strips = {
        math_.DivMod(tiles.begin, tiles_per_strip_).first,
        math_.DivMod(tiles.end + (tiles_per_strip_ - 1), tiles_per_strip_).first};
    emitter_.For(steps_.begin, steps_.end, [&](const Index& step) {
      VectorLoop{sizes_.m, StripRows()}.Run(emitter_, strips, [&](const Index& first, int lanes) {
        if (IsLarge(sizes_.m)) Prefetch(matrices_.LocateLhs(batch_, first, StepAhead(step)), lanes);
        const Index position = (first - rows.begin) * block_depth_ + LhsColumn(step);
        emitter_.Store(packed_lhs_, tile_.step_type(), position + math_.Lane(lanes),
                       StepOf(Row(first + math_.Lane(lanes)), step));
      });
    });
  }

  // Rows past the end repeat the last.
  void EmitTiles(const Index& tile, const Index& packed_position, const Index& depth_block) {
    const Index first_row = tile * tile_.rows;
    const Index kept_tiles = depth_blocks_ == 1 ? Index() : tile - tiles_.begin;
    const Index skipped = active_panels_.begin - own_panels_.begin;
    TileRow tiles{.lhs = packed_lhs_,
                  .lhs_offsets = lhs_offsets_.handle,
                  .panels = panels_,
                  .panel_size = PanelSize(),
                  .panel_count = active_panels_.end - active_panels_.begin,
                  .depth = steps_.end - steps_.begin,
                  .sums = {sums_.handle, kept_tiles * sums_stride_ + skipped * tile_.size()},
                  .accumulate = depth_block};
    emitter_.For(0, 2 * tile_.rows, [&](const Index& i) {
      const Index row = math_.Clamp(first_row + i, {0, sizes_.m - 1});
      const Memory start =
          lhs_in_place_ ? *matrices_.LocateLhs(batch_, row, 0)
                        : Memory{packed_lhs_.handle,
                                 PackedRow(packed_position,
                                           math_.Clamp(row - first_row, {0, tile_.rows - 1}))};
      tiles.lhs = {start.handle};
      emitter_.Store(lhs_offsets_, ElementType::kI64, i, math_.ToReg(start.offset));
    });
    emitter_.code.If(Not(has_packed_), [&] { EmitTileRow(emitter_, tile_, tiles); });
    emitter_.code.If(has_packed_,
                     [&] { EmitTileRow(emitter_, tile_, OnPackedPanels(tiles, tile)); });
    emitter_.code.If(math_.IsWithin(LiveDepthBlocks() - depth_block, {0, 1}),
                     [&] { EmitEpilogue(RowsOf({tile, tile + 1}), tiles.sums); });
  }

  TileRow OnPackedPanels(TileRow tiles, const Index& tile) {
    tiles.panel_size = sizes_.k * tile_.columns();
    const auto place = [&](const Index& panel, const Index& step) {
      return (batch_ * panel_count_ + panel) * tiles.panel_size + step * tile_.columns();
    };
    const Index here = place(active_panels_.begin, steps_.begin);
    tiles.panels = {packed_->memory.handle, packed_->memory.offset + here};
    // Next come further panels, or else the next block of the depth, or else that of the columns.
    const Reg next_block = Select(math_.IsWithin(steps_.end, {0, sizes_.k - 1}),
                                  math_.ToReg(place(own_panels_.begin, steps_.end)),
                                  math_.ToReg(place(own_panels_.end, 0)));
    const Reg next = Select(Lt(math_.ToReg(active_panels_.end), math_.ToReg(own_panels_.end)),
                            math_.ToReg(place(active_panels_.end, steps_.begin)), next_block);
    const int64_t all = sizes_.batch * panel_count_ * tiles.panel_size;
    tiles.distance_ahead = math_.Variable(next, {0, all}) - here;
    tiles.number = tile - tiles_.begin;
    return tiles;
  }

  void EmitEpilogue(const Interval& rows, const Memory& sums) {
    // Several registers overlap a long epilogue's latency, which only a shallow product notices.
    const bool is_wide = nest_.region.ops.size() < 16 || sizes_.k < kMinLongDepth;
    const int registers = !is_wide ? 1 : tile_.vectors == 4 ? 2 : tile_.vectors;
    const VectorLoop columns{sizes_.n, registers * tile_.lanes};
    const int per_panel = tile_.vectors / registers;
    const Interval steps = {active_panels_.begin * per_panel,
                            math_.Clamp(active_panels_.end * per_panel, {0, columns.steps()})};
    emitter_.For(rows.begin, rows.end, [&](const Index& row) {
      columns.Run(emitter_, steps, [&](const Index& first, int lanes) {
        const Index column = first + math_.Lane(lanes);
        const std::pair<Index, Index> place = math_.DivMod(column, tile_.columns());
        const Index position = (place.first - active_panels_.begin) * tile_.size() +
                               (row - rows.begin) * tile_.columns() + place.second;
        Reg sum = emitter_.LoadInOrder(sums, type_, position);
        if (live_.has_zeros) {
          const Reg is_live = math_.IsWithin(live_.m - row, {1, sizes_.m}) &
                              math_.IsWithin(live_.n - column, {1, sizes_.n});
          sum = Select(is_live, sum, ConstantLike(sum, 0));
        }
        matrices_.StoreResult(batch_, row, column, sum);
      });
    });
  }

  // For the block's results beyond the tiles that were multiplied.
  void EmitZeros(const Interval& tiles, const Interval& panels) {
    const bool limits_rows = live_.m != sizes_.m;
    const Interval rows = RowsOf({limits_rows ? tiles_.end : tiles.begin, tiles.end});
    const VectorLoop columns{sizes_.n, tile_.lanes};
    const Interval steps = {(limits_rows ? panels.begin : own_panels_.end) * tile_.vectors,
                            math_.Clamp(panels.end * tile_.vectors, {0, columns.steps()})};
    emitter_.For(rows.begin, rows.end, [&](const Index& row) {
      columns.Run(emitter_, steps, [&](const Index& first, int lanes) {
        matrices_.StoreResult(batch_, row, first + math_.Lane(lanes),
                              emitter_.code.Widen(emitter_.code.Number(type_, 0), lanes));
      });
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const ElementType type_;
  const Form sizes_;
  const LiveSizes live_;
  Matrices matrices_;
  const Tile tile_;
  const std::optional<PackedPanels> packed_;
  const Reg has_packed_;
  const int64_t tile_count_;
  const int64_t panel_count_;
  const bool lhs_in_place_;
  const bool packs_lhs_by_rows_;
  // Tiles are packed and dealt out in strips, as many as one vector holds the rows of.
  const int tiles_per_strip_;
  const int64_t strip_count_;

  int64_t block_depth_ = 0;
  int64_t depth_blocks_ = 0;
  int64_t row_blocks_ = 0;
  int64_t column_blocks_ = 0;
  int64_t tasks_ = 0;  // At most one for each block.

  Memory panels_;
  Memory packed_lhs_;
  Memory lhs_offsets_;
  Memory sums_;
  int64_t sums_stride_ = 0;  // From one row of tiles to the next.

  // The block being emitted.
  Index batch_;
  Interval tiles_;
  Interval own_panels_;
  Interval active_panels_;
  Interval steps_;
  Interval step_vectors_;
};

}  // namespace

int64_t EmitTiledProduct(Nest& nest) {
  SkipFill(nest);
  return TiledProduct(nest).Emit();
}

}  // namespace tenon::cpu
