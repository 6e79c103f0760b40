// Schedules for a fusion without a hero.
#include "core/ir/fusion.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/elementwise.h"

namespace tenon::cpu {
namespace {

// For operands that are contiguous along `axis` and not along the last one: computes a tile in
// vectors along `axis`, then transposes it in registers. Tiles at the edges step back to be whole.
class TransposedTiles {
 public:
  TransposedTiles(Nest& nest, int axis)
      : nest_(nest),
        emitter_(nest.emitter),
        dims_(nest.Inner(DomainOf(nest.region))),
        axis_(axis),
        side_(nest.NativeLanes()),
        // Two squares use the whole of each cache line that is read.
        height_(dims_[axis] >= 2 * side_ ? 2 * side_ : side_) {}

  int64_t Emit() {
    for (const Value result : nest_.region.results) {
      tiles_.push_back(emitter_.Scratch(result.type(), int64_t{side_} * height_));
    }
    Dims counts = dims_;
    counts[axis_] = CeilDiv(dims_[axis_], height_);
    counts.back() = CeilDiv(dims_.back(), side_);
    return ForEachIndex(emitter_, counts, {}, {.max_tasks = nest_.max_tasks},
                        [&](Indices corner, int) {
                          corner[axis_] = Start(corner[axis_], height_, dims_[axis_]);
                          corner.back() = Start(corner.back(), side_, dims_.back());
                          Compute(corner);
                          for (size_t i = 0; i < tiles_.size(); ++i) Store(corner, i);
                        });
  }

 private:
  // Whether unrolling repays its compile time.
  bool IsLarge() const { return Product(dims_) >= 1 << 17; }

  Index Start(const Index& tile, int size, int64_t extent) {
    return emitter_.math.Clamp(tile * size, {0, extent - size});
  }

  Indices Moved(Indices corner, const Index& down, const Index& across) const {
    corner[axis_] = corner[axis_] + down;
    corner.back() = corner.back() + across;
    return Join(nest_.row, corner);
  }

  void Compute(const Indices& corner) {
    const Index lane = emitter_.math.Lane(height_);
    emitter_.Repeat(side_, IsLarge() && nest_.region.ops.size() <= 4, [&](const Index& column) {
      const Regs values = nest_.ComputeResults(Moved(corner, lane, column));
      for (size_t i = 0; i < values.size(); ++i) {
        emitter_.Store(tiles_[i], nest_.region.results[i].type(), column * height_ + lane,
                       values[i]);
      }
    });
  }

  void Store(const Indices& corner, size_t result) {
    const ElementType type = StorageType(nest_.region.results[result].type());
    const Index lane = emitter_.math.Lane(side_);
    emitter_.Repeat(height_ / side_, IsLarge(), [&](const Index& number) {
      const Index first = number * side_;
      Regs square;
      for (int column = 0; column < side_; ++column) {
        square.push_back(
            emitter_.LoadInOrder(tiles_[result], type, column * height_ + first + lane));
      }
      square = TransposeSquare(square);
      for (int row = 0; row < side_; ++row) {
        const Indices indices = Moved(corner, first + row, lane);
        emitter_.Store(nest_.results[result], type,
                       emitter_.math.Flatten(indices, DomainOf(nest_.region)), square[row]);
      }
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  const Dims dims_;
  const int axis_;
  const int side_;
  const int height_;
  std::vector<Memory> tiles_;  // For each result, as [column][row].
};

}  // namespace

int64_t EmitElementwiseLoops(Nest& nest) {
  const Dims dims = nest.Inner(DomainOf(nest.region));
  std::vector<Candidate> candidates =
      LoopCandidates(nest, dims, [](Nest& each, const Indices& at) { each.StoreResults(at); });
  const int side = nest.NativeLanes();
  for (int axis = 0; axis + 1 < std::ssize(dims); ++axis) {
    if (side == 1 || nest.is_brief || nest.overwrites_operand || dims[axis] < side ||
        dims.back() < side)
      continue;
    candidates.push_back({[=](Nest& each) { return TransposedTiles(each, axis).Emit(); }, true});
  }
  return EmitCheapest(nest, candidates);
}

}  // namespace tenon::cpu
