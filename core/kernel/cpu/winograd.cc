// A convolution of 3 x 3 by Winograd's method. A task owns some patches and some panels of the
// features. It transforms the pixels of a block of patches, takes one product with a panel for each
// of the 16 points, and transforms those back for the fused consumers. All of that stays in cache.
#include "core/target/winograd.h"

#include <algorithm>

#include "core/ir/ops/views.h"
#include "core/kernel/cpu/microkernel.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::cpu {
namespace {

using winograd::kPatchSide;
using winograd::kPoints;
using winograd::kResultSide;
using winograd::kTaps;

constexpr ElementType kType = ElementType::kF32;
// Each block of patches reads all the weights, and more of them gain nothing once those are cached.
constexpr int64_t kLeastTilesOfBlock = 4;
constexpr int64_t kMostTilesOfBlock = 12;
// Between the arrays of two points, so that they do not share the sets of a cache.
constexpr int64_t kGap = 16;

class Winograd {
 public:
  explicit Winograd(Nest& nest)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        op_(*nest.hero),
        axes_(ConvAxes::Of(op_)),
        sizes_(winograd::SizesOf(op_)),
        tile_(ChooseTile(nest, sizes_)),
        packed_(PackedPanels::Of(nest)),
        has_packed_(packed_ ? packed_->are_there : emitter_.code.Int(0, ElementType::kBool)),
        tile_count_(CeilDiv(sizes_.m, tile_.rows)),
        panel_count_(CeilDiv(sizes_.n, tile_.columns())) {
    ChooseBlocks();
  }

  int64_t Emit() {
    weights_ =
        emitter_.Scratch(kType, CeilDiv(panel_count_, column_parts_) * kPoints * PanelSize());
    pixels_ = emitter_.Scratch(kType, kPoints * PixelsOfPoint());
    sums_ = emitter_.Scratch(kType, kPoints * SumsOfPoint());
    results_ = emitter_.Scratch(kType, int64_t{kResultSide} * kResultSide * tile_.columns());
    offsets_ = emitter_.Scratch(ElementType::kI64, 2 * tile_.rows + sizes_.k);
    return ForEachIndex(emitter_, {row_parts_, column_parts_}, {}, {.max_tasks = nest_.max_tasks},
                        [&](const Indices& part, int) {
                          own_panels_ = Share(emitter_, panel_count_, part[1], column_parts_);
                          EmitTask(Share(emitter_, tile_count_, part[0], row_parts_));
                        });
  }

 private:
  int64_t PanelSize() const { return sizes_.k * tile_.columns(); }
  int64_t PixelsOfPoint() const { return block_tiles_ * tile_.rows * sizes_.k + kGap; }
  int64_t SumsOfPoint() const { return block_tiles_ * tile_.size() + kGap; }

  // More parts of the rows read the weights more often, and more of the columns transform the
  // pixels more often.
  void ChooseBlocks() {
    const int64_t units = std::min<int64_t>(nest_.max_tasks, emitter_.target.parallel_units);
    const int64_t cache = emitter_.target.cache_bytes;
    const auto rows_cost_less = [&](int64_t columns) {
      return 2 * sizes_.m * columns * columns / units >= sizes_.n;
    };
    while (!rows_cost_less(column_parts_) && column_parts_ < std::min(units, panel_count_)) {
      do ++column_parts_;
      while (units % column_parts_ != 0);
    }
    column_parts_ = std::min(column_parts_, panel_count_);
    row_parts_ = std::clamp<int64_t>(units / column_parts_, 1, tile_count_);
    const int64_t bytes = kPoints * ByteSize(kType);
    const bool has_cached_weights = bytes * sizes_.k * sizes_.n / column_parts_ <= cache / 2;
    const int64_t fitting = cache / 2 / (bytes * tile_.rows * sizes_.k);
    const int64_t most = has_cached_weights
                             ? kLeastTilesOfBlock
                             : std::clamp(fitting, kLeastTilesOfBlock + 1, kMostTilesOfBlock);
    const int64_t own_tiles = CeilDiv(tile_count_, row_parts_);
    block_tiles_ = CeilDiv(own_tiles, CeilDiv(own_tiles, most));
  }

  void EmitTask(const Interval& tiles) {
    emitter_.code.If(Not(has_packed_), [&] { TransformWeights(); });
    // The rows of a tile and of the next, and then the steps.
    const auto set_offset = [&](const Index& i, const Index& offset) {
      emitter_.Store(offsets_, ElementType::kI64, i, math_.ToReg(offset));
    };
    emitter_.For(0, 2 * tile_.rows, [&](const Index& row) { set_offset(row, row * sizes_.k); });
    emitter_.For(0, sizes_.k, [&](const Index& step) { set_offset(step + 2 * tile_.rows, step); });
    const Reg end = math_.ToReg(tiles.end);
    emitter_.code.For(math_.ToReg(tiles.begin), end, block_tiles_, [&](Reg first) {
      first_patch_ = math_.Variable(first, {0, tile_count_ - 1}) * tile_.rows;
      const Index count =
          math_.Variable(Min(end - first, static_cast<double>(block_tiles_)), {0, block_tiles_});
      emitter_.For(0, count * tile_.rows, [&](const Index& row) { TransformPixels(row); });
      const Index rows = math_.Variable(
          Min(math_.ToReg(count * tile_.rows), math_.ToReg(Index(sizes_.m) - first_patch_)),
          {0, block_tiles_ * tile_.rows});
      emitter_.For(own_panels_.begin, own_panels_.end, [&](const Index& panel) {
        Multiply(panel, count);
        emitter_.For(0, rows, [&](const Index& row) { TransformResults(row, panel); });
      });
    });
  }

  Reg Element(int operand, const Dims& axes, const Indices& indices) {
    return nest_.evaluator.At(op_.operands[operand], Pick(indices, InversePermutation(axes)));
  }

  // Columns past the end are zeros.
  void TransformWeights() {
    const int width = tile_.columns();
    const Interval vectors = {own_panels_.begin * tile_.vectors, own_panels_.end * tile_.vectors};
    emitter_.For(0, sizes_.k, [&](const Index& step) {
      emitter_.For(vectors.begin, vectors.end, [&](const Index& vector) {
        const Index column = vector * tile_.lanes + math_.Lane(tile_.lanes);
        const Reg is_inside = math_.IsWithin(column, {0, sizes_.n - 1});
        Regs taps;
        for (int tap = 0; tap < kTaps * kTaps; ++tap) {
          const Indices at = {column, step, tap / kTaps, tap % kTaps};
          const Reg weight = nest_.evaluator.At(
              op_.operands[1], Pick(at, InversePermutation(axes_.kernel)), is_inside);
          taps.push_back(Select(is_inside, weight, ConstantLike(weight, 0)));
        }
        const auto [panel, place] = math_.DivMod(column, width);
        const Index start = (panel - own_panels_.begin) * (kPoints * PanelSize()) + step * width;
        const Regs points = winograd::PointsOfWeights(taps);
        for (int point = 0; point < kPoints; ++point)
          emitter_.Store(weights_, kType, start + place + point * PanelSize(), points[point]);
      });
    });
  }

  // Its image, and the row and column of its first pixel. Rows past the end repeat the last.
  Indices PatchOf(const Index& row) {
    const Indices patch = math_.Unflatten(math_.Clamp(first_patch_ + row, {0, sizes_.m - 1}),
                                          winograd::PatchesOf(op_));
    return {patch[0], patch[1] * kResultSide, patch[2] * kResultSide};
  }

  // A patch may stick out by a pixel, which goes only into results that stick out too.
  void TransformPixels(const Index& row) {
    const Indices patch = PatchOf(row);
    const Dims input = Pick(op_.operands[0].dims(), axes_.input);
    const VectorLoop features{sizes_.k, tile_.lanes, /*may_repeat=*/true};
    features.Run(emitter_, [&](const Index& first, int lanes) {
      const Index feature = first + math_.Lane(lanes);
      Regs pixels;
      for (int i = 0; i < kPoints; ++i) {
        pixels.push_back(
            Element(0, axes_.input,
                    {patch[0], feature, math_.Clamp(patch[1] + i / kPatchSide, {0, input[2] - 1}),
                     math_.Clamp(patch[2] + i % kPatchSide, {0, input[3] - 1})}));
      }
      const Regs points = winograd::PointsOfPixels(pixels);
      for (int point = 0; point < kPoints; ++point) {
        emitter_.Store(pixels_, kType, row * sizes_.k + feature + point * PixelsOfPoint(),
                       points[point]);
      }
    });
  }

  void Multiply(const Index& panel, const Index& tile_count) {
    emitter_.For(0, kPoints, [&](const Index& point) {
      emitter_.For(0, tile_count, [&](const Index& tile) {
        TileRow row = {
            .lhs = {pixels_.handle, point * PixelsOfPoint() + tile * (tile_.rows * sizes_.k)},
            .lhs_offsets = offsets_.handle,
            .panel_size = PanelSize(),
            .panel_count = 1,
            .depth = sizes_.k,
            .sums = {sums_.handle, point * SumsOfPoint() + tile * tile_.size()},
            .distance_ahead = PanelSize(),
            .number = tile};
        const auto multiply_by = [&](const Memory& weights, const Index& number) {
          row.panels = {weights.handle, weights.offset + (number * kPoints + point) * PanelSize()};
          EmitTileRow(emitter_, tile_, row);
        };
        emitter_.code.If(Not(has_packed_),
                         [&] { multiply_by(weights_, panel - own_panels_.begin); });
        emitter_.code.If(has_packed_, [&] { multiply_by(packed_->memory, panel); });
      });
    });
  }

  void TransformResults(const Index& row, const Index& panel) {
    const int width = tile_.columns();
    emitter_.For(0, tile_.vectors, [&](const Index& vector) {
      const Index column = vector * tile_.lanes + math_.Lane(tile_.lanes);
      Regs products;
      for (int point = 0; point < kPoints; ++point) {
        products.push_back(
            emitter_.LoadInOrder(sums_, kType, row * width + column + point * SumsOfPoint()));
      }
      const Regs results = winograd::ResultsOfPoints(products);
      for (int i = 0; i < std::ssize(results); ++i)
        emitter_.Store(results_, kType, column + int64_t{i} * width, results[i]);
    });
    const Indices patch = PatchOf(row);
    emitter_.For(0, int64_t{kResultSide} * kResultSide, [&](const Index& i) {
      const auto [down, across] = math_.DivMod(i, kResultSide);
      StorePixel({patch[0], patch[1] + down, patch[2] + across}, panel, i * width);
    });
  }

  void StorePixel(Indices pixel, const Index& panel, const Index& start) {
    Reg is_inside = emitter_.code.Int(1, ElementType::kBool);
    for (int axis = 1; axis < std::ssize(pixel); ++axis) {
      const Range all = {0, op_.shape().dims[axis] - 1};
      is_inside = is_inside & math_.IsWithin(pixel[axis], all);
      pixel[axis] = math_.Clamp(pixel[axis], all);
    }
    const VectorLoop columns{sizes_.n, tile_.lanes};
    const Interval steps = {panel * tile_.vectors,
                            math_.Clamp((panel + 1) * tile_.vectors, {0, columns.steps()})};
    emitter_.code.If(is_inside, [&] {
      columns.Run(emitter_, steps, [&](const Index& first, int lanes) {
        const Index column = first + math_.Lane(lanes);
        const Index place = start + column - panel * tile_.columns();
        nest_.StoreResults(Join(pixel, {column}), {emitter_.LoadInOrder(results_, kType, place)});
      });
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const Op& op_;
  const ConvAxes axes_;
  const ProductSizes sizes_;
  const Tile tile_;
  const std::optional<PackedPanels> packed_;
  const Reg has_packed_;
  const int64_t tile_count_;
  const int64_t panel_count_;

  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t block_tiles_ = 0;

  Memory weights_;  // As [panel][point][step][column], in a run without packed ones.
  Memory pixels_;   // As [point][patch][step].
  Memory sums_;     // As [point][patch][column].
  Memory results_;  // Of one patch, as [pixel][column].
  Memory offsets_;

  // The part being emitted.
  Interval own_panels_;
  Index first_patch_;
};

}  // namespace

int64_t EmitWinograd(Nest& nest) { return Winograd(nest).Emit(); }

}  // namespace tenon::cpu
