// Dots and convolutions as a cache-blocked matrix product. A task owns a block of the result. For
// each block of the depth it packs the right matrix into panels that fill half of its cache, and
// passes the left matrix's rows over them, a tile's worth at a time. Packing evaluates the fused
// producers, and the last pass over a row of tiles is followed by the fused consumers.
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
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/product.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxBlockColumns = 2048;
// Partial sums wait in scratch between blocks of the depth; this bounds their rows.
constexpr int64_t kMaxBlockRows = 2048;
// The tiles of the left matrix that are packed together, so that whole cache lines are used.
constexpr int64_t kPackedTiles = 16;
// Packing fetches this many steps ahead, where each lies far from the last.
constexpr int64_t kStepsAhead = 8;
// Past this depth, storing a result transposed costs little beside computing it.
constexpr int64_t kMinLongDepth = 128;
constexpr int64_t kCacheLine = 64;
// Addresses this far apart crowd into a few sets of a cache.
constexpr int64_t kConflictingStride = 1024;
// Beyond this, a matrix does not stay in the nearest caches.
constexpr int64_t kSmallMatrixBytes = 64 << 10;

// A product as it is computed: perhaps as its transpose, with the operands exchanged.
struct Form : ProductSizes {
  Form(const Op& product, bool transposed)
      : ProductSizes(ProductSizesOf(product)),
        transposed(transposed),
        has_pairs(product.operands[0].type() != product.shape().type),
        terms(k) {
    if (transposed) std::swap(m, n);
    if (has_pairs) k = CeilDiv(k, 2);
  }

  bool transposed;
  bool has_pairs;  // Each step of the depth takes two terms, whose factors are i16.
  int64_t terms;
};

// The factors of a step, given those of each term.
Reg FactorsOfStep(IndexMath& math, const Form& sizes, const Index& step,
                  const std::function<Reg(const Index& term)>& factor) {
  if (!sizes.has_pairs) return factor(step);
  const Range terms = {0, sizes.terms - 1};
  const Reg first = Cast(factor(step * 2), ElementType::kI32);
  const Reg second = Cast(factor(math.Clamp(step * 2 + 1, terms)), ElementType::kI32);
  return (first & 0xffff) |
         Select(math.IsWithin(step * 2 + 1, terms), second << 16, ConstantLike(second, 0));
}

// Whether an operand is cheaper to read in vectors along the depth than along its other axis.
bool IsContiguousInDepth(const Nest& nest, bool lhs, const Form& sizes) {
  const auto read_vector = [&](Nest& copy, bool along_depth) {
    Emitter& emitter = copy.emitter;
    const int lanes = emitter.LanesFor(copy.hero->shape().type);
    const auto position = [&](int argument, int64_t size, bool is_vector) {
      const int used = is_vector ? static_cast<int>(std::min<int64_t>(lanes, size)) : 1;
      return emitter.math.Variable(emitter.code.Argument(argument), {0, size / used - 1}) * used +
             emitter.math.Lane(used);
    };
    const Index step = position(0, sizes.k, along_depth);
    const Index other = position(1, lhs ? sizes.m : sizes.n, !along_depth);
    Matrices matrices(copy, sizes.transposed);
    emitter.code.Store(copy.results[0].handle, emitter.code.Int(0),
                       lhs ? matrices.Lhs(0, other, step) : matrices.Rhs(0, step, other));
  };
  const auto price = [&](bool along_depth) {
    return EmitTrial(nest, [&](Nest& copy) { read_vector(copy, along_depth); }).instructions;
  };
  return price(true) < price(false);
}

// Whether the microkernel can read the left matrix where it lies, and at no cost in cache misses.
bool CanReadLhsInPlace(const Nest& nest, const Form& sizes) {
  if (sizes.has_pairs) return false;
  bool in_place = false;
  EmitTrial(nest, [&](Nest& copy) {
    const auto any = [&](int argument, int64_t size) {
      return copy.emitter.math.Variable(copy.emitter.code.Argument(argument), {0, size - 1});
    };
    Matrices matrices(copy, sizes.transposed);
    if (!matrices.LocateLhs(0, 0, 0)) return;
    const auto offset = [&](const Index& batch, const Index& row, const Index& step) {
      return matrices.LocateLhs(batch, row, step)->offset;
    };
    const Index batch = any(0, sizes.batch);
    const Index row = any(1, sizes.m);
    const Index step = any(2, sizes.k);
    const bool is_separable =
        offset(batch, row, step) - offset(batch, row, 0) == offset(0, 0, step) - offset(0, 0, 0);
    const int64_t stride = (offset(0, 0, 1) - offset(0, 0, 0)).constant;
    const int64_t bytes = ByteSize(copy.hero->shape().type);
    const bool is_local = std::abs(stride) * bytes <= kCacheLine ||
                          sizes.k <= copy.emitter.target.tuning.max_strided_depth ||
                          (stride * bytes % kConflictingStride != 0 &&
                           (copy.hero->opcode == Opcode::kConvolution ||
                            sizes.m * sizes.k * bytes <= kSmallMatrixBytes));
    in_place = is_separable && is_local;
  });
  return in_place;
}

// Packing the right matrix pays off only over many rows. With few, and a right matrix that could be
// read where it lies, the transposed product packs the small operand instead.
Form ChooseForm(const Nest& nest) {
  const Form plain(*nest.hero, /*transposed=*/false);
  const Form other(*nest.hero, /*transposed=*/true);
  const bool is_flat = nest.hero->opcode == Opcode::kDot &&
                       plain.m <= nest.emitter.target.tuning.max_few_rows &&
                       plain.n >= 2 * plain.m && plain.k >= kMinLongDepth;
  return is_flat && IsContiguousInDepth(nest, /*lhs=*/false, plain) &&
                 CanReadLhsInPlace(nest, other)
             ? other
             : plain;
}

class TiledProduct {
 public:
  explicit TiledProduct(Nest& nest)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        type_(nest.hero->shape().type),
        sizes_(ChooseForm(nest)),
        matrices_(nest, sizes_.transposed),
        tile_(ChooseTile(emitter_, type_, sizes_, sizes_.has_pairs)),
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
    return ForEachIndex(emitter_, {sizes_.batch, row_blocks_, column_blocks_}, {},
                        {.max_tasks = nest_.max_tasks}, [&](const Indices& block, int) {
                          batch_ = block[0];
                          const Interval strips =
                              Share(emitter_, strip_count_, block[1], row_blocks_);
                          tiles_ = {strips.begin * tiles_per_strip_,
                                    math_.Clamp(strips.end * tiles_per_strip_, {0, tile_count_})};
                          own_panels_ = Share(emitter_, panel_count_, block[2], column_blocks_);
                          emitter_.For(0, depth_blocks_, [&](const Index& i) { EmitBlock(i); });
                        });
  }

 private:
  Reg Lhs(const Index& row, const Index& step) {
    return FactorsOfStep(math_, sizes_, step,
                         [&](const Index& term) { return matrices_.Lhs(batch_, row, term); });
  }
  Reg Rhs(const Index& step, const Index& column) {
    return FactorsOfStep(math_, sizes_, step,
                         [&](const Index& term) { return matrices_.Rhs(batch_, term, column); });
  }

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
    const int64_t columns = std::min(kMaxBlockColumns, cache / 2 / block_depth_ / ByteSize(type_));
    column_blocks_ = CeilDiv(panel_count_, std::max<int64_t>(1, columns / tile_.columns()));
    row_blocks_ = depth_blocks_ == 1 ? 1 : CeilDiv(sizes_.m, kMaxBlockRows);

    // More row blocks pack the right matrix more often; more column blocks reread the left,
    // which costs as much if that is packed too.
    const int64_t units = std::min<int64_t>(nest_.max_tasks, emitter_.target.parallel_units);
    for (;;) {
      const int64_t blocks = sizes_.batch * row_blocks_ * column_blocks_;
      if (blocks % units == 0 || blocks >= 8 * units) break;
      const int64_t width = (lhs_in_place_ ? 2 : 1) * sizes_.n / column_blocks_;
      const bool is_tall = sizes_.m / row_blocks_ >= std::min(width, 8 * sizes_.k);
      if (row_blocks_ < strip_count_ && (is_tall || column_blocks_ == panel_count_)) {
        ++row_blocks_;
      } else if (column_blocks_ < panel_count_) {
        ++column_blocks_;
      } else {
        break;
      }
    }
  }

  void EmitBlock(const Index& depth_block) {
    steps_ = {depth_block * block_depth_,
              math_.Clamp((depth_block + 1) * block_depth_, {0, sizes_.k})};
    const int64_t vectors = block_depth_ / tile_.lanes;
    step_vectors_ = {depth_block * vectors,
                     math_.Clamp((depth_block + 1) * vectors, {0, CeilDiv(sizes_.k, tile_.lanes)})};
    if (IsContiguousInDepth(nest_, /*lhs=*/false, sizes_)) {
      PackRhsByColumns();
    } else {
      PackRhsByRows();
    }
    emitter_.For(steps_.begin, steps_.end, [&](const Index& step) {
      emitter_.Store(lhs_offsets_, ElementType::kI64, step - steps_.begin + 2 * tile_.rows,
                     math_.ToReg(LhsColumn(step)));
    });
    if (lhs_in_place_) {
      return emitter_.For(tiles_.begin, tiles_.end,
                          [&](const Index& tile) { EmitTiles(tile, 0, depth_block); });
    }
    const Index groups =
        math_.DivMod(tiles_.end - tiles_.begin + (kPackedTiles - 1), kPackedTiles).first;
    emitter_.For(0, groups, [&](const Index& group) {
      const Index first = math_.Clamp(tiles_.begin + group * kPackedTiles, {0, tile_count_ - 1});
      const Reg end = Min(math_.ToReg(first + kPackedTiles), math_.ToReg(tiles_.end));
      const Interval packed = {first, math_.Variable(end, {0, tile_count_})};
      PackLhs(packed);
      emitter_.For(packed.begin, packed.end,
                   [&](const Index& tile) { EmitTiles(tile, tile - first, depth_block); });
    });
  }

  // Where an element of the right matrix goes, for a column in the panel.
  Index InPanel(const Index& panel, const Index& step, const Index& column) const {
    return (panel - own_panels_.begin) * PanelSize() + (step - steps_.begin) * tile_.columns() +
           column;
  }

  bool IsLarge(int64_t extent) const {
    return !sizes_.has_pairs && extent * sizes_.k * ByteSize(type_) > kSmallMatrixBytes &&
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
        const Reg values = Rhs(step, first + math_.Lane(lanes));
        emitter_.Store(panels_, type_,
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
      VectorLoop{sizes_.k, side}.Run(emitter_, step_vectors_, [&](const Index& first, int lanes) {
        Regs square;
        for (int i = 0; i < side; ++i) {
          const Index column = math_.Clamp(vector * side + i, {0, sizes_.n - 1});
          const Reg values = Rhs(first + math_.Lane(lanes), column);
          square.push_back(PadLanes(emitter_.code.Widen(values, lanes), side));
        }
        square = TransposeSquare(square);
        for (int i = 0; i < lanes; ++i) {
          const Index columns = in_panel.second * side + math_.Lane(side);
          emitter_.Store(panels_, type_, InPanel(in_panel.first, first + i, columns), square[i]);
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
        VectorLoop{sizes_.k, tile_.lanes}.Run(
            emitter_, step_vectors_, [&](const Index& first, int lanes) {
              const Index step = first + math_.Lane(lanes);
              emitter_.Store(packed_lhs_, type_,
                             (row - rows.begin) * block_depth_ + LhsColumn(step), Lhs(row, step));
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
        emitter_.Store(packed_lhs_, type_, position + math_.Lane(lanes),
                       Lhs(first + math_.Lane(lanes), step));
      });
    });
  }

  // Rows past the end repeat the last.
  void EmitTiles(const Index& tile, const Index& packed_position, const Index& depth_block) {
    const Index first_row = tile * tile_.rows;
    const Index kept_tiles = depth_blocks_ == 1 ? Index() : tile - tiles_.begin;
    TileRow tiles{.lhs = packed_lhs_.handle,
                  .lhs_offsets = lhs_offsets_.handle,
                  .panels = panels_.handle,
                  .panel_size = PanelSize(),
                  .panel_count = own_panels_.end - own_panels_.begin,
                  .depth = steps_.end - steps_.begin,
                  .sums = {sums_.handle, kept_tiles * sums_stride_},
                  .accumulate = depth_block};
    emitter_.For(0, 2 * tile_.rows, [&](const Index& i) {
      const Index row = math_.Clamp(first_row + i, {0, sizes_.m - 1});
      const Memory start =
          lhs_in_place_ ? *matrices_.LocateLhs(batch_, row, 0)
                        : Memory{packed_lhs_.handle,
                                 PackedRow(packed_position,
                                           math_.Clamp(row - first_row, {0, tile_.rows - 1}))};
      tiles.lhs = start.handle;
      emitter_.Store(lhs_offsets_, ElementType::kI64, i, math_.ToReg(start.offset));
    });
    EmitTileRow(emitter_, tile_, tiles);
    emitter_.code.If(math_.IsWithin(depth_block, {depth_blocks_ - 1, depth_blocks_}),
                     [&] { EmitEpilogue(RowsOf({tile, tile + 1}), tiles.sums); });
  }

  void EmitEpilogue(const Interval& rows, const Memory& sums) {
    // Several registers overlap a long epilogue's latency, which only a shallow product notices.
    const bool is_wide = nest_.region.ops.size() < 16 || sizes_.k < kMinLongDepth;
    const int registers = !is_wide ? 1 : tile_.vectors == 4 ? 2 : tile_.vectors;
    const VectorLoop columns{sizes_.n, registers * tile_.lanes};
    const int per_panel = tile_.vectors / registers;
    const Interval steps = {own_panels_.begin * per_panel,
                            math_.Clamp(own_panels_.end * per_panel, {0, columns.steps()})};
    emitter_.For(rows.begin, rows.end, [&](const Index& row) {
      columns.Run(emitter_, steps, [&](const Index& first, int lanes) {
        const Index column = first + math_.Lane(lanes);
        const std::pair<Index, Index> place = math_.DivMod(column, tile_.columns());
        const Index position = (place.first - own_panels_.begin) * tile_.size() +
                               (row - rows.begin) * tile_.columns() + place.second;
        matrices_.StoreResult(batch_, row, column, emitter_.LoadInOrder(sums, type_, position));
      });
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const ElementType type_;
  const Form sizes_;
  Matrices matrices_;
  const Tile tile_;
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

  Memory panels_;
  Memory packed_lhs_;
  Memory lhs_offsets_;
  Memory sums_;
  int64_t sums_stride_ = 0;  // From one row of tiles to the next.

  // The block being emitted.
  Index batch_;
  Interval tiles_;
  Interval own_panels_;
  Interval steps_;
  Interval step_vectors_;
};

}  // namespace

int64_t EmitTiledProduct(Nest& nest) { return TiledProduct(nest).Emit(); }

}  // namespace tenon::cpu
