#include "core/passes/partition/halos.h"

#include <algorithm>
#include <cstdlib>

#include "core/ir/loops.h"
#include "core/passes/partition/emit.h"

namespace tenon::partition {
namespace {

// Places are computed in i32.
constexpr int64_t kMaxPlace = int64_t{1} << 28;
// A device chooses among all pieces of a concatenation for each element.
constexpr size_t kMaxPieces = 4;
// Where the devices' needs spread over more tiles around their own, a gather is as cheap.
constexpr int64_t kMaxTilesInReach = 3;

// Among the attributes of the op's window, or -1.
int64_t WindowAxisOf(const Op& op, int64_t result_axis) {
  if (op.opcode == Opcode::kReduceWindow) return result_axis;
  return std::max<int64_t>(InversePermutation(op.attrs.Ints(Attr::kOutputAxes))[result_axis] - 2,
                           -1);
}

std::optional<Footprint> FootprintOfWindow(const Op& op, int operand, int64_t result_axis) {
  const bool is_convolution = op.opcode == Opcode::kConvolution;
  const int64_t i = WindowAxisOf(op, result_axis);
  if (i < 0 || operand >= op.result_count()) return std::nullopt;
  const Window window = Window::Of(op);
  const int64_t axis = is_convolution ? op.attrs.Ints(Attr::kInputAxes)[i + 2] : i;
  const int64_t taps = is_convolution
                           ? op.operands[1].dims()[op.attrs.Ints(Attr::kKernelAxes)[i + 2]]
                           : window.sizes[i];
  // Wider windows are those of running totals, or of the gradient of a kernel.
  const int64_t widest = op.operands[0].dims()[axis] / 2;
  if (taps == 0 || taps - 1 > widest / window.dilations[i]) return std::nullopt;
  return Footprint{axis, -window.low[i], window.strides[i], (taps - 1) * window.dilations[i] + 1,
                   window.base_dilations[i]};
}

std::optional<Footprint> UncheckedFootprint(const Op& op, int operand, int64_t axis) {
  const auto at = [&](Attr key) { return op.attrs.Ints(key)[axis]; };
  switch (op.opcode) {
    case Opcode::kConcatenate: {
      if (op.operands.size() > kMaxPieces) return std::nullopt;
      Footprint footprint{axis};
      for (int i = 0; i < operand; ++i) footprint.offset -= op.operands[i].dims()[axis];
      return footprint;
    }
    case Opcode::kConvolution:
    case Opcode::kReduceWindow:
      return FootprintOfWindow(op, operand, axis);
    case Opcode::kPad:
      if (operand > 0) return std::nullopt;
      return Footprint{axis, -at(Attr::kEdgePaddingLow), 1, 1,
                       std::min(at(Attr::kInteriorPadding), kMaxPlace) + 1};
    case Opcode::kSlice:
      return Footprint{axis, at(Attr::kStartIndices), at(Attr::kStrides)};
    default:
      return std::nullopt;
  }
}

// Along `axis`, the device at position p among `splits` needs `length` elements from first + p *
// step on. Of those, only the ones from `begin` up to `end` exist.
struct Reach {
  int64_t axis;
  Splits splits;
  int64_t first;
  int64_t step;
  int64_t length;
  int64_t begin;
  int64_t end;
};

class Exchanger {
 public:
  Exchanger(const TileSource& source, const Op& op, const Sharding& result)
      : source_(source), grid_(source.grid), op_(op), result_(result), local_(op) {}

  Op Run(const std::vector<Sharding>& operands) {
    Dims axes;
    const Loops loops = LoopsOf(op_);
    for (int64_t axis = 0; axis < op_.shape().rank(); ++axis) {
      if (loops[axis].is_aligned) continue;
      const std::optional<Footprint> footprint = FootprintOf(op_, 0, axis);
      if (footprint && !(result_.axes[axis].empty() && operands[0].axes[footprint->axis].empty())) {
        axes.push_back(axis);
      }
    }
    for (int i = 0; i < std::ssize(operands); ++i) {
      const bool has_halo = !axes.empty() && FootprintOf(op_, i, axes[0]);
      local_.operands[i] =
          has_halo ? Extended(i, operands[i], axes) : source_.get(op_.operands[i], operands[i]);
    }
    if (op_.opcode != Opcode::kConcatenate || axes.empty()) return local_;
    return {.opcode = Opcode::kReshape, .operands = {joined_}, .shapes = op_.shapes};
  }

 private:
  struct Piece {
    int64_t place;
    Tensor elements;
  };

  Tensor Extended(int operand, Sharding sharding, const Dims& result_axes) {
    Value value = op_.operands[operand];
    std::vector<Reach> reaches;
    for (const int64_t axis : result_axes) reaches.push_back(Localize(operand, axis));
    if (op_.opcode == Opcode::kConcatenate) LookThroughSlice(value, sharding, reaches[0]);
    for (const Reach& reach : reaches) {
      Splits& splits = sharding.axes[reach.axis];
      const Sharding& home = source_.homes[value.id()];
      const bool is_at_hand = Without(splits, home.TileSplits()) == splits;
      if (is_at_hand || !IsNear(reach, value.dims()[reach.axis])) splits.clear();
      if (splits.empty() && !home.axes[reach.axis].empty()) {
        source_.report_gather(operand, reach.axis);
      }
    }
    Tensor x = source_.get(value, sharding);
    for (const Reach& reach : reaches) {
      x = Fetch(x, sharding, reach);
      sharding.axes[reach.axis] = reach.splits;
      x = WithOutside(operand, x, reach);
    }
    return x;
  }

  // Makes the local op read the operand's extended tile from its start.
  Reach Localize(int operand, int64_t result_axis) {
    const auto [axis, offset, stride, span, spacing] = *FootprintOf(op_, operand, result_axis);
    const int64_t tile = grid_.TileOf(op_.shape(), result_).dims[result_axis];
    const int64_t places = (tile - 1) * stride + span;
    const int64_t first = -FloorDiv(-offset, spacing);
    const int64_t length = std::max<int64_t>(1, FloorDiv(offset + places - 1, spacing) - first + 1);
    const int64_t low = first * spacing - offset;
    const int64_t high = places - low - (length - 1) * spacing - 1;
    if (op_.opcode == Opcode::kSlice) {
      SetLocal(Attr::kStartIndices, axis, 0);
      SetLocal(Attr::kLimitIndices, axis, length);
    } else if (op_.opcode == Opcode::kPad) {
      SetLocal(Attr::kEdgePaddingLow, axis, low);
      SetLocal(Attr::kEdgePaddingHigh, axis, high);
    } else if (op_.opcode != Opcode::kConcatenate) {
      SetLocal(Attr::kPaddingLow, WindowAxisOf(op_, result_axis), low);
      SetLocal(Attr::kPaddingHigh, WindowAxisOf(op_, result_axis), high);
    }
    return {.axis = axis,
            .splits = result_.axes[result_axis],
            .first = first,
            .step = tile * stride / spacing,
            .length = length,
            .begin = 0,
            .end = op_.operands[operand].dims()[axis]};
  }

  void SetLocal(Attr key, int64_t position, int64_t value) {
    Dims values = local_.attrs.Ints(key);
    values[position] = value;
    local_.attrs.Set(key, std::move(values));
  }

  // The pieces of a rotation come straight from the array that is rotated.
  void LookThroughSlice(Value& value, Sharding& sharding, Reach& reach) const {
    const Op& slice = *value.op;
    if (slice.opcode != Opcode::kSlice || !FootprintOf(slice, 0, reach.axis)) return;
    const Value whole = slice.operands[0];
    const Dims others = OtherAxes(value.rank(), {reach.axis});
    if (slice.attrs.Ints(Attr::kStrides)[reach.axis] != 1 ||
        Pick(whole.dims(), others) != Pick(value.dims(), others) ||
        source_.homes[whole.id()].axes[reach.axis] != reach.splits) {
      return;
    }
    const int64_t start = slice.attrs.Ints(Attr::kStartIndices)[reach.axis];
    for (int64_t* place : {&reach.first, &reach.begin, &reach.end}) *place += start;
    sharding.axes[reach.axis] = reach.splits;
    value = whole;
  }

  // By how much the last device's needs lie further from its tile than the first one's.
  int64_t Drift(const Reach& reach, int64_t tile) const {
    return (grid_.Size(reach.splits) - 1) * (reach.step - tile);
  }

  bool IsNear(const Reach& reach, int64_t size) const {
    const int64_t tile = CeilDiv(size, grid_.Size(reach.splits));
    return reach.splits.empty() ||
           std::abs(Drift(reach, tile)) + reach.length <= kMaxTilesInReach * tile;
  }

  // Elements that do not exist have any value.
  Tensor Fetch(Tensor x, const Sharding& sharding, const Reach& reach) const {
    const Splits& splits = sharding.axes[reach.axis];
    if (splits.empty()) return OwnPart(x, reach, reach.first, reach.step);
    const Groups groups =
        grid_.GroupsAlong(splits, Without(Join(source_.manual, sharding.TileSplits()), splits));
    return reach.splits.empty() ? FromOwners(x, groups, reach) : FromNeighbours(x, groups, reach);
  }

  Tensor FromNeighbours(Tensor x, const Groups& groups, const Reach& reach) const {
    const int64_t tile = x.dims()[reach.axis];
    const int64_t count = std::ssize(groups[0]);
    const int64_t drift = Drift(reach, tile);
    // These count from the start of a device's own tile.
    const int64_t lowest = reach.first + std::min<int64_t>(drift, 0);
    const int64_t length = reach.length + std::abs(drift);
    std::vector<Piece> pieces;
    for (int64_t distance = FloorDiv(lowest, tile); distance * tile < lowest + length; ++distance) {
      int64_t begin = tile;
      int64_t end = 0;
      Groups pairs;
      for (int64_t to = 0; to < count; ++to) {
        const auto [low, high] = NeededOfTile(reach, to, to + distance, tile);
        if (low >= high) continue;
        begin = std::min(begin, low);
        end = std::max(end, high);
        for (const Dims& group : groups) pairs.push_back({group[to + distance], group[to]});
      }
      if (pairs.empty()) continue;
      Tensor piece = SliceAxis(x, reach.axis, begin, end);
      if (distance != 0) {
        piece = Collective(Opcode::kCollectivePermute, piece, grid_.ToDevices(pairs),
                           {{Attr::kDeviceCount, grid_.counts().devices()}});
      }
      pieces.push_back({distance * tile + begin - lowest, piece});
    }
    return OwnPart(Assemble(x, reach.axis, length, pieces), reach, reach.first - lowest,
                   reach.step - tile);
  }

  // All devices need the same elements.
  Tensor FromOwners(Tensor x, const Groups& groups, const Reach& reach) const {
    const int64_t tile = x.dims()[reach.axis];
    std::vector<Piece> pieces;
    for (int64_t owner = 0; owner < std::ssize(groups[0]); ++owner) {
      const auto [begin, end] = NeededOfTile(reach, 0, owner, tile);
      if (begin >= end) continue;
      Groups owner_first = groups;
      for (Dims& group : owner_first) std::swap(group[0], group[owner]);
      pieces.push_back(
          {owner * tile + begin - reach.first,
           Collective(Opcode::kCollectiveBroadcast, SliceAxis(x, reach.axis, begin, end),
                      grid_.ToDevices(owner_first))});
    }
    return Assemble(x, reach.axis, reach.length, pieces);
  }

  // What the device at `position` needs of the owner's tile, counted from the start of that.
  static std::pair<int64_t, int64_t> NeededOfTile(const Reach& reach, int64_t position,
                                                  int64_t owner, int64_t tile) {
    const int64_t first = reach.first + position * reach.step;
    return {std::max<int64_t>(std::max(first, reach.begin) - owner * tile, 0),
            std::min(std::min(first + reach.length, reach.end) - owner * tile, tile)};
  }

  // Unlike a concatenation, this fuses into its users.
  static Tensor Assemble(Tensor like, int64_t axis, int64_t length,
                         const std::vector<Piece>& pieces) {
    Shape shape = like.shape();
    shape.dims[axis] = length;
    const Tensor places = Iota(*like.builder, {ElementType::kI32, shape.dims}, axis);
    Tensor all;
    for (const auto& [place, elements] : pieces) {
      const Tensor padded =
          PadAxisWithZeros(elements, axis, place, length - place - elements.dims()[axis]);
      all = all ? Select(Ge(places, static_cast<double>(place)), padded, all) : padded;
    }
    return all ? all : Splat(*like.builder, shape, 0);
  }

  // Takes the reach's length from first + p * step on.
  Tensor OwnPart(Tensor x, const Reach& reach, int64_t first, int64_t step) const {
    const int64_t travel = (grid_.Size(reach.splits) - 1) * step;
    const int64_t lowest = first + std::min<int64_t>(travel, 0);
    const int64_t end = lowest + std::abs(travel) + reach.length;
    x = PadAxisWithZeros(x, reach.axis, -lowest, end - x.dims()[reach.axis]);
    if (travel == 0) return x;
    Tensors starts(x.rank(), Splat(*x.builder, {ElementType::kI32, {}}, 0));
    starts[reach.axis] = StartOfTile(*x.builder, grid_, reach.splits, first - lowest, step);
    Dims sizes = x.dims();
    sizes[reach.axis] = reach.length;
    return DynamicSlice(x, starts, sizes);
  }

  // Puts in place of the elements that do not exist what the op has there.
  Tensor WithOutside(int operand, Tensor x, const Reach& reach) {
    if (op_.opcode == Opcode::kSlice) return x;
    Builder& builder = *x.builder;
    const Tensor places =
        PlacesInTile(builder, grid_, x.dims(), reach.axis, reach.splits, reach.first, reach.step);
    const Tensor has_begun = Ge(places, static_cast<double>(reach.begin));
    if (op_.opcode == Opcode::kConcatenate) {
      return joined_ = joined_ ? Select(has_begun, x, joined_) : x;
    }
    const Tensor padding = op_.opcode == Opcode::kConvolution
                               ? Splat(builder, {x.type(), {}}, 0)
                               : source_.get(op_.operands[op_.result_count() + operand], {});
    return Select(has_begun & Lt(places, static_cast<double>(reach.end)), x,
                  Broadcast(padding, x.dims()));
  }

  const TileSource& source_;
  Grid& grid_;
  const Op& op_;
  const Sharding& result_;
  Op local_;
  Tensor joined_;  // The pieces of a concatenation so far.
};

}  // namespace

std::optional<Footprint> FootprintOf(const Op& op, int operand, int64_t result_axis) {
  const std::optional<Footprint> footprint = UncheckedFootprint(op, operand, result_axis);
  const auto is_empty = [](Value value) { return value.shape().elements() == 0; };
  if (!footprint || is_empty(op.result()) || std::ranges::any_of(op.operands, is_empty)) {
    return std::nullopt;
  }
  const bool fits = footprint->offset > -kMaxPlace && footprint->offset < kMaxPlace &&
                    op.shape().dims[result_axis] < kMaxPlace / footprint->stride &&
                    op.operands[operand].dims()[footprint->axis] < kMaxPlace / footprint->spacing;
  return fits ? footprint : std::nullopt;
}

Op WithHalos(const TileSource& source, const Op& op, const std::vector<Sharding>& operands,
             const Sharding& result) {
  return Exchanger(source, op, result).Run(operands);
}

}  // namespace tenon::partition
