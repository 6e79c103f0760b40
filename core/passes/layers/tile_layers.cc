// Runs a few convolutions as one loop over bands of the last one's rows. A trip computes just the
// rows of each layer that its band needs, so neighbouring trips both compute those at their border.
#include <algorithm>
#include <map>
#include <set>

#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/passes/batches/tiles.h"
#include "core/passes/layers/layers.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

// A part of an array. It has no start along the axes that it takes whole.
struct Box {
  explicit Box(const Dims& whole) : starts(whole.size()), dims(whole) {}

  void Narrow(int64_t axis, Tensor start, int64_t size) {
    if (size >= dims[axis]) return;
    starts[axis] = start;
    dims[axis] = size;
  }

  Tensors starts;
  Dims dims;
};

class Band {
 public:
  explicit Band(const LayerRun& run) : run_(run) {
    for (const Layer& layer : run.layers) {
      if (layer.padding != nullptr) members_.insert(layer.padding);
      members_.insert(layer.convolution);
      members_.insert(layer.epilogue.begin(), layer.epilogue.end());
    }
    FindInputs(result());
  }

  Value result() const { return run_.layers.back().result(); }
  const Values& inputs() const { return inputs_; }

  Tensor Build(const Tensors& inputs) {
    const Dims& dims = result().dims();
    const int64_t bands = CeilDiv(dims[rows_axis()], run_.rows);
    Shape stored = result().shape();
    stored.dims[rows_axis()] = bands * run_.rows;
    std::vector<TiledArray> arrays;
    for (const Tensor input : inputs) arrays.push_back({input});
    arrays.push_back(OverwrittenArray(*inputs[0].builder, stored));
    const Tensors all = ForEachTile(
        arrays, {dims[AxisOfResult(0)] / run_.images * bands, 1}, [&](Tensor trip, Tensors state) {
          state.back() =
              Trip(trip / static_cast<double>(bands), trip % static_cast<double>(bands), state);
          return state;
        });
    return SliceAxis(all.back(), rows_axis(), 0, dims[rows_axis()]);
  }

 private:
  bool IsMember(Value value) const {
    return members_.contains(value.op) || value.op->opcode == Opcode::kBroadcast ||
           SplatOf(value) != nullptr;
  }

  void FindInputs(Value value) {
    if (!seen_.insert(value.id()).second) return;
    if (!IsMember(value)) return inputs_.push_back(value);
    for (const Value operand : value.op->operands) FindInputs(operand);
  }

  // Where an axis of the last convolution's result ends up.
  int64_t AxisOfResult(int64_t axis) const {
    for (const Op* op : run_.layers.back().epilogue) {
      if (op->opcode == Opcode::kTranspose)
        axis = InversePermutation(op->attrs.Ints(Attr::kPermutation))[axis];
    }
    return axis;
  }
  int64_t rows_axis() const { return AxisOfResult(1); }

  // A last band that would stick out steps back, and stores only its new rows.
  Tensor Trip(Tensor group, Tensor band, const Tensors& state) {
    state_ = state;
    zero_ = SplatLike(band, 0);
    const int64_t axis = rows_axis();
    const int64_t height = result().dims()[axis];
    const Tensor row = band * static_cast<double>(run_.rows);
    const int64_t excess = state.back().dims()[axis] - height;
    const Tensor first = excess > 0 ? Min(row, static_cast<double>(height - run_.rows)) : row;
    Box box(result().dims());
    box.Narrow(AxisOfResult(0), group * static_cast<double>(run_.images), run_.images);
    box.Narrow(axis, first, run_.rows);
    Tensor made = Compute(result(), box);
    if (excess > 0) {
      Box new_rows(box.dims);
      new_rows.starts[axis] = row - first;
      made = Cut(PadAxisWithZeros(made, axis, 0, excess), new_rows);
      box.starts[axis] = row;
    }
    return DynamicUpdateSlice(state.back(), made, StartsOf(box));
  }

  Tensors StartsOf(const Box& box) const {
    Tensors starts = box.starts;
    std::ranges::replace_if(starts, [](Tensor start) { return !start; }, zero_);
    return starts;
  }

  Tensor Cut(Tensor x, const Box& box) const {
    return box.dims == x.dims() ? x : DynamicSlice(x, StartsOf(box), box.dims);
  }

  // All users of an elementwise op of the run want the same box of it.
  Tensor Compute(Value value, const Box& box) {
    const Op& op = *value.op;
    if (!IsMember(value))
      return Cut(state_[std::ranges::find(inputs_, value) - inputs_.begin()], box);
    if (const Literal* splat = SplatOf(value))
      return Constant(*zero_.builder, splat->WithShape({value.type(), box.dims}));
    if (const auto known = computed_.find(&op); known != computed_.end()) return known->second;
    const Tensor made = op.opcode == Opcode::kPad ? ComputePadded(op, box) : ComputeOp(op, box);
    if (members_.contains(&op)) computed_[&op] = made;
    return made;
  }

  Tensor ComputeOp(const Op& op, const Box& box) {
    const Loops loops = LoopsOf(op);
    Tensors operands;
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      Box part(op.operands[i].dims());
      for (int64_t axis = 0; axis < op.shape().rank(); ++axis) {
        const Loop::Walk* walk = loops[axis].WalkOf(i);
        if (!box.starts[axis] || walk == nullptr) continue;
        part.Narrow(walk->axis, box.starts[axis] * static_cast<double>(walk->stride),
                    ExtentOfTrips(op, i, axis, box.dims[axis]));
      }
      operands.push_back(Compute(op.operands[i], part));
    }
    zero_.builder->set_location(op.location);
    return Emit(op.opcode, operands, op.attrs, {}, {{op.shape().type, box.dims}})[0];
  }

  // The operand's box is moved to lie within it. Padded, it then holds all of the wanted one.
  Tensor ComputePadded(const Op& op, const Box& box) {
    const Dims& whole = op.operands[0].dims();
    const Dims& low = op.attrs.Ints(Attr::kEdgePaddingLow);
    Box part(whole);
    Box within = box;
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      if (box.dims[axis] >= whole[axis]) continue;
      const Tensor start = Min(Max(box.starts[axis] - static_cast<double>(low[axis]), 0),
                               static_cast<double>(whole[axis] - box.dims[axis]));
      part.Narrow(static_cast<int64_t>(axis), start, box.dims[axis]);
      within.starts[axis] = box.starts[axis] - start;
    }
    const Tensors operands = {Compute(op.operands[0], part), Compute(op.operands[1], Box(Dims()))};
    return Cut(Emit(Opcode::kPad, operands, op.attrs)[0], within);
  }

  const LayerRun& run_;
  std::set<const Op*> members_;
  std::set<int> seen_;
  Values inputs_;

  // Within the loop.
  Tensors state_;
  Tensor zero_;
  std::map<const Op*, Tensor> computed_;
};

absl::StatusOr<Region> TileOwnLayers(const Graph& graph, const Target& target) {
  const std::vector<LayerRun> runs = FindLayerRuns(graph, target);
  std::map<int, const LayerRun*> ends;  // By the id of an op.
  for (const LayerRun& run : runs) ends[run.layers.back().result().op->id] = &run;
  ValueMap map(graph);
  const auto rule = [&](const Op& op, const Tensors&, Builder& builder) -> std::optional<Tensors> {
    const auto end = ends.find(op.id);
    if (end == ends.end()) return std::nullopt;
    Band band(*end->second);
    return Tensors{band.Build(ToTensors(builder, map.Of(band.inputs())))};
  };
  return Rewrite(graph, rule, map);
}

}  // namespace

absl::StatusOr<Region> TileLayers(const Graph& graph, const Target& target) {
  return ApplyInsideOut(
      graph, [&](const Graph& each) { return TileOwnLayers(each, target); }, IsControlFlow);
}

}  // namespace tenon
