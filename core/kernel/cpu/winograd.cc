// A convolution of 3 x 3 by Winograd's method. A task owns some patches and some panels of the
// features. It transforms the pixels of a block of patches, takes one product with a panel for each
// of the 16 points, and transforms those back for the fused consumers. All of that stays in cache.
// The transforms turn an infinity into NaN, and may overflow where the result does not. So a result
// that is not finite is computed again, directly.
#include "core/target/winograd.h"

#include <algorithm>
#include <numeric>

#include "core/ir/ops/views.h"
#include "core/kernel/cpu/lanes.h"
#include "core/kernel/cpu/microkernel.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/reduction.h"
#include "core/kernel/emit/totals.h"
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
constexpr int kResults = kResultSide * kResultSide;

// NaN if `x` is not finite, and else 0.
Reg Probe(Reg x) { return x - x; }
Reg IsNotFinite(Reg x) { return Ne(Probe(x), 0); }

// The transforms are subroutines that all convolutions share, which leaves each little to compile.
// They work in place, on arrays that have one plane for each point.
struct Transform {
  const char* name;
  int inputs;
  Regs (*apply)(Regs);
  // Whether the plane after its last result starts with a vector that is finite only if they all
  // are.
  bool is_probed = false;
};
constexpr Transform kOfWeights = {"winograd_weights", winograd::kWeights,
                                  winograd::PointsOfWeights<Reg>};
constexpr Transform kOfPixels = {"winograd_pixels", kPoints, winograd::PointsOfPixels<Reg>};
constexpr Transform kOfProducts = {"winograd_results", kPoints, winograd::ResultsOfPoints<Reg>,
                                   true};

Function BuildTransform(const Transform& transform, int lanes) {
  Code code;
  const Reg planes = code.Binding(0);
  const Reg stride = code.Argument(2);
  const Reg probes = code.Variable(code.Widen(code.Number(kType, 0), lanes));
  code.For(code.Argument(0), code.Argument(1), lanes, [&](Reg first) {
    const auto place = [&](int plane) { return stride * plane + first; };
    Regs values;
    for (int i = 0; i < transform.inputs; ++i)
      values.push_back(code.Load(kType, planes, place(i), lanes));
    values = transform.apply(values);
    for (int i = 0; i < std::ssize(values); ++i) code.Store(planes, place(i), values[i]);
    if (!transform.is_probed) return;
    code.Set(probes, code.Get(probes) +
                         Probe(std::accumulate(values.begin() + 1, values.end(), values[0])));
  });
  if (transform.is_probed) code.Store(planes, stride * kResults, code.Get(probes));
  Function function = code.Finish();
  function.binding_count = 1;
  function.argument_count = 3;
  return function;
}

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
    offsets_ = emitter_.Scratch(ElementType::kI64, 2 * tile_.rows + sizes_.k);
    return ForEachIndex(emitter_, {row_parts_, column_parts_}, {}, {.max_tasks = nest_.max_tasks},
                        [&](const Indices& part, int) {
                          own_panels_ = Share(emitter_, panel_count_, part[1], column_parts_);
                          EmitTask(Share(emitter_, tile_count_, part[0], row_parts_));
                        });
  }

 private:
  int64_t PanelSize() const { return sizes_.k * tile_.columns(); }
  int64_t RowSize() const { return RoundUp(sizes_.k, tile_.lanes); }
  int64_t PixelsOfPoint() const { return block_tiles_ * tile_.rows * RowSize() + kGap; }
  int64_t SumsOfPoint() const { return block_tiles_ * tile_.size() + kGap; }

  // More parts of the rows read the weights more often, and more of the columns transform the
  // pixels more often.
  void ChooseBlocks() {
    const int64_t units = std::min<int64_t>(nest_.max_tasks, emitter_.target.parallel_units);
    const int64_t cache = emitter_.target.cache_bytes;
    const auto cost = [&](int64_t parts) {
      return 2 * sizes_.m * parts + sizes_.n * (units / parts);
    };
    for (int64_t parts = 2; parts <= std::min(units, panel_count_); ++parts) {
      if (units % parts == 0 && cost(parts) < cost(column_parts_)) column_parts_ = parts;
    }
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
    emitter_.For(0, 2 * tile_.rows, [&](const Index& row) { set_offset(row, row * RowSize()); });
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
        Apply(kOfProducts, sums_, {0, rows * tile_.columns()}, SumsOfPoint());
        const Reg probes =
            emitter_.LoadInOrder(sums_, kType, math_.Lane(tile_.lanes) + kResults * SumsOfPoint());
        emitter_.code.If(AnyLane(IsNotFinite(probes)), [&] {
          ForEachResult(rows, panel, tile_.vectors,
                        [&](const Indices& at, const Index& place) { Mend(at, place); });
        });
        ForEachResult(rows, panel, 1, [&](const Indices& at, const Index& place) {
          nest_.StoreResults(at, {emitter_.LoadInOrder(sums_, kType, place)});
        });
      });
    });
  }

  void Apply(const Transform& transform, const Memory& planes, const Interval& part,
             int64_t stride) {
    const int subroutine = emitter_.module.Subroutine(
        transform.name, [&] { return BuildTransform(transform, tile_.lanes); });
    emitter_.code.Call(subroutine, {planes.handle},
                       {math_.ToReg(part.begin), math_.ToReg(part.end), emitter_.code.Int(stride)});
  }

  Reg Element(int operand, const Dims& axes, const Indices& indices) {
    return nest_.evaluator.At(op_.operands[operand], Pick(indices, InversePermutation(axes)));
  }

  // Columns past the end are zeros.
  void TransformWeights() {
    const int width = tile_.columns();
    const auto start_of = [&](const Index& panel, const Index& step) {
      return (panel - own_panels_.begin) * (kPoints * PanelSize()) + step * width;
    };
    emitter_.For(0, sizes_.k, [&](const Index& step) {
      emitter_.For(0, kOfWeights.inputs, [&](const Index& tap) {
        const std::pair<Index, Index> place = math_.DivMod(tap, kTaps);
        VectorLoop{sizes_.n, width}.Run(emitter_, own_panels_, [&](const Index& first, int lanes) {
          const Reg weights = Element(1, axes_.kernel,
                                      {first + math_.Lane(lanes), step, place.first, place.second});
          const Index start = start_of(math_.DivMod(first, width).first, step) + tap * PanelSize();
          emitter_.Store(weights_, kType, start + math_.Lane(width),
                         PadLanes(emitter_.code.Widen(weights, lanes), width));
        });
      });
      emitter_.For(own_panels_.begin, own_panels_.end, [&](const Index& panel) {
        Apply(kOfWeights, weights_, {start_of(panel, step), start_of(panel, step + 1)},
              PanelSize());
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
    const VectorLoop features{sizes_.k, tile_.lanes * (sizes_.k % (2 * tile_.lanes) == 0 ? 2 : 1)};
    emitter_.For(0, kPatchSide, [&](const Index& down) {
      emitter_.For(0, kPatchSide, [&](const Index& across) {
        const Index start = row * RowSize() + (down * kPatchSide + across) * PixelsOfPoint();
        features.Run(emitter_, [&](const Index& first, int lanes) {
          const Reg pixel = Element(
              0, axes_.input,
              {patch[0], first + math_.Lane(lanes), math_.Clamp(patch[1] + down, {0, input[2] - 1}),
               math_.Clamp(patch[2] + across, {0, input[3] - 1})});
          const auto whole = static_cast<int>(RoundUp(lanes, tile_.lanes));
          emitter_.Store(pixels_, kType, start + first + math_.Lane(whole),
                         PadLanes(emitter_.code.Widen(pixel, lanes), whole));
        });
      });
    });
    Apply(kOfPixels, pixels_, {row * RowSize(), (row + 1) * RowSize()}, PixelsOfPoint());
  }

  void Multiply(const Index& panel, const Index& tile_count) {
    emitter_.For(0, kPoints, [&](const Index& point) {
      emitter_.For(0, tile_count, [&](const Index& tile) {
        TileRow row = {
            .lhs = {pixels_.handle, point * PixelsOfPoint() + tile * (tile_.rows * RowSize())},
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

  void Mend(const Indices& at, const Index& place) {
    Code& code = emitter_.code;
    const Reg result = emitter_.LoadInOrder(sums_, kType, place);
    code.If(AnyLane(IsNotFinite(result)), [&] {
      Reducer reducer(nest_);
      const Totals direct(reducer.Initial(), result.lanes);
      ForEachIndex(emitter_, reducer.space(), {}, {}, [&](const Indices& term, int) {
        direct.Set(reducer.Accumulate(direct.Get(), at, term));
      });
      emitter_.Store(sums_, kType, place,
                     Select(IsNotFinite(result), Cast(direct.Get()[0], kType), result));
    });
  }

  // Gets the indices of a vector of results, and where that lies among the sums.
  using ResultBody = std::function<void(const Indices& at, const Index& place)>;

  void ForEachResult(const Index& rows, const Index& panel, int registers, const ResultBody& body) {
    emitter_.For(0, rows, [&](const Index& row) {
      const Indices patch = PatchOf(row);
      emitter_.For(0, kResults, [&](const Index& i) {
        const auto [down, across] = math_.DivMod(i, kResultSide);
        ForEachResultOfPixel({patch[0], patch[1] + down, patch[2] + across}, panel,
                             i * SumsOfPoint() + row * tile_.columns(), registers, body);
      });
    });
  }

  void ForEachResultOfPixel(Indices pixel, const Index& panel, const Index& start, int registers,
                            const ResultBody& body) {
    Reg is_inside = emitter_.code.Int(1, ElementType::kBool);
    for (int axis = 1; axis < std::ssize(pixel); ++axis) {
      const Range all = {0, op_.shape().dims[axis] - 1};
      is_inside = is_inside & math_.IsWithin(pixel[axis], all);
      pixel[axis] = math_.Clamp(pixel[axis], all);
    }
    const VectorLoop columns{sizes_.n, registers * tile_.lanes};
    const int per_panel = tile_.vectors / registers;
    const Interval steps = {panel * per_panel,
                            math_.Clamp((panel + 1) * per_panel, {0, columns.steps()})};
    emitter_.code.If(is_inside, [&] {
      columns.Run(emitter_, steps, [&](const Index& first, int lanes) {
        const Index column = first + math_.Lane(lanes);
        body(Join(pixel, {column}), start + column - panel * tile_.columns());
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
  Memory offsets_;

  // The part being emitted.
  Interval own_panels_;
  Index first_patch_;
};

}  // namespace

int64_t EmitWinograd(Nest& nest) { return Winograd(nest).Emit(); }

}  // namespace tenon::cpu
