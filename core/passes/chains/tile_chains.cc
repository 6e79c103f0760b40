// Runs each chain as a loop over tiles of its scores, which are then never stored whole. A tile has
// whole rows, so a softmax is computed as it was written.
#include <algorithm>

#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/passes/batches/shrink.h"
#include "core/passes/batches/tiles.h"
#include "core/passes/chains/chains.h"
#include "core/passes/chains/cuts.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

struct TiledChain {
  Chain chain;
  AxisClasses classes;
  ChainTiling tiling;
};

// A trip's *places* are its member of each cut but the last, and then its chunk. A result that sums
// over cuts has a first axis more, with a part for each of their places.
class ChainLoops {
 public:
  explicit ChainLoops(const TiledChain& tiled)
      : classes_(tiled.classes),
        graph_(*classes_.graph()),
        tiling_(tiled.tiling),
        last_(tiling_.cuts.back()) {
    for (const Cut& cut : tiling_.cuts) {
      counts_.push_back(&cut == &last_ ? tiling_.chunks : cut.size);
      for (const AxisClasses::Class which : cut.classes) sizes_[which] = cut.tile;
    }
  }

  Tensors Build(const Tensors& inputs) const {
    std::vector<TiledArray> arrays;
    for (const Tensor input : inputs) arrays.push_back({input});
    for (const Value result : graph_.results) {
      arrays.push_back(OverwrittenArray(*inputs[0].builder, StoredShape(result)));
    }
    const Tensors all =
        ForEachTile(arrays, {Product(counts_), 1},
                    [&](Tensor trip, const Tensors& state) { return Trip(trip, state); });
    Tensors results;
    for (const Value result : graph_.results) {
      const Tensor stored = all[inputs.size() + results.size()];
      results.push_back(IsSummed(result) ? Convert(Reduce(stored, Opcode::kAdd, {0}), result.type())
                                         : stored);
    }
    return results;
  }

 private:
  bool Lacks(Value result, const Cut& cut) const { return !cut.AxisOf(classes_, result); }
  bool IsSummed(Value result) const {
    return std::ranges::any_of(tiling_.cuts, [&](const Cut& cut) { return Lacks(result, cut); });
  }

  Shape StoredShape(Value result) const {
    if (!IsSummed(result)) return result.shape();
    int64_t parts = 1;
    for (size_t i = 0; i < counts_.size(); ++i)
      parts *= Lacks(result, tiling_.cuts[i]) ? counts_[i] : 1;
    return {IsNarrowFloat(result.type()) ? ElementType::kF32 : result.type(),
            Join({parts}, result.dims())};
  }

  Dims TileDims(Value value) const {
    Dims dims = value.dims();
    for (const Cut& cut : tiling_.cuts) {
      if (const std::optional<int64_t> axis = cut.AxisOf(classes_, value)) dims[*axis] = cut.tile;
    }
    return dims;
  }

  // `first` is where the tile begins along the last cut.
  Tensors Starts(Value value, const Tensors& places, Tensor first) const {
    Tensors starts(value.rank(), SplatLike(first, 0));
    for (size_t i = 0; i < places.size(); ++i) {
      const std::optional<int64_t> axis = tiling_.cuts[i].AxisOf(classes_, value);
      if (axis) starts[*axis] = i + 1 < places.size() ? places[i] : first;
    }
    return starts;
  }

  Tensor Put(Value result, Tensor stored, Tensor tile, const Tensors& places, Tensor first) const {
    const Tensors starts = Starts(result, places, first);
    if (!IsSummed(result)) return DynamicUpdateSlice(stored, tile, starts);
    Tensor part = SplatLike(first, 0);
    for (size_t i = 0; i < places.size(); ++i) {
      if (Lacks(result, tiling_.cuts[i])) part = part * static_cast<double>(counts_[i]) + places[i];
    }
    return DynamicUpdateSlice(stored, Reshape(tile, Join({1}, tile.dims())), Join({part}, starts));
  }

  // The state is the inputs and then the stored results. In the loop over blocks, a result that
  // sums over them is a total instead, and the places follow.
  Tensors Trip(Tensor trip, Tensors state) const {
    Tensors places;
    for (const int64_t stride : RowMajorStrides(counts_)) {
      places.push_back(trip / static_cast<double>(stride) %
                       static_cast<double>(counts_[places.size()]));
    }
    const size_t inputs = graph_.parameters.size();
    Tensors inner = state;
    for (size_t i = 0; i < graph_.results.size(); ++i) {
      if (!Lacks(graph_.results[i], last_)) continue;
      inner[inputs + i] =
          Splat(*trip.builder, {state[inputs + i].type(), TileDims(graph_.results[i])}, 0);
    }
    inner = CountedLoop(tiling_.blocks, Join(inner, places),
                        [&](Tensor block, const Tensors& now) { return Block(block, now); });
    for (size_t i = 0; i < graph_.results.size() && trip.builder->status().ok(); ++i) {
      const Value result = graph_.results[i];
      Tensor& stored = state[inputs + i];
      stored = Lacks(result, last_) ? Put(result, stored, inner[inputs + i], places, trip)
                                    : inner[inputs + i];
    }
    return state;
  }

  Tensors Block(Tensor block, Tensors state) const {
    Builder& builder = *block.builder;
    const Tensors places(state.end() - std::ssize(counts_), state.end());
    const Tensor number =
        places.back() * static_cast<double>(tiling_.blocks) + Convert(block, ElementType::kI64);
    const Tensor wanted = number * static_cast<double>(last_.tile);
    const Tensor first = Min(wanted, static_cast<double>(last_.size - last_.tile));
    Values tiles;
    for (const Value parameter : graph_.parameters) {
      const Tensor input = state[tiles.size()];
      const Dims dims = TileDims(parameter);
      tiles.push_back(dims == input.dims()
                          ? input
                          : DynamicSlice(input, Starts(parameter, places, first), dims));
    }
    const Tensors made = ToTensors(builder, InlineShrunk(classes_, sizes_, tiles, builder));
    for (size_t i = 0; i < made.size() && builder.status().ok(); ++i) {
      const Value result = graph_.results[i];
      Tensor& stored = state[tiles.size() + i];
      const Tensor tile =
          IsSummed(result) ? PartialSum(*result.op, made[i], wanted - first) : made[i];
      stored = Lacks(result, last_) ? stored + tile : Put(result, stored, tile, places, first);
    }
    return state;
  }

  // The tile's sum, unrounded, and without the terms that an earlier block has had.
  Tensor PartialSum(const Op& whole, Tensor sum, Tensor repeated) const {
    Builder& builder = *sum.builder;
    Tensors operands = ToTensors(builder, sum.op->operands);
    const bool has_repeats = tiling_.chunks * tiling_.blocks * last_.tile > last_.size;
    for (size_t i = 0; has_repeats && Lacks(whole.result(), last_) && i < operands.size(); ++i) {
      const std::optional<int64_t> axis = last_.AxisOf(classes_, whole.operands[i]);
      if (!axis) continue;
      const Tensor is_new = Ge(Iota(builder, {ElementType::kI64, {last_.tile}}, 0),
                               Broadcast(repeated, {last_.tile}));
      operands[i] = Select(Broadcast(is_new, operands[i].dims(), {*axis}), operands[i],
                           SplatLike(operands[i], 0));
    }
    const Shape shape = sum.shape().WithType(StoredShape(whole.result()).type);
    return Emit(whole.opcode, operands, whole.attrs, whole.regions, {shape})[0];
  }

  const AxisClasses& classes_;
  const Graph& graph_;
  const ChainTiling& tiling_;
  const Cut& last_;
  Dims counts_;  // Of each place.
  TileSizes sizes_;
};

// A family is tiled whole or not at all, since one chain that stores the scores spoils it.
absl::StatusOr<std::vector<TiledChain>> ChooseChains(const Graph& graph, const Target& target) {
  TENON_ASSIGN_OR_RETURN(const std::vector<Family> families, FindChains(graph, target));
  std::vector<TiledChain> chosen;
  for (const Family& family : families) {
    std::vector<TiledChain> tiled;
    for (const Chain& chain : family) {
      TENON_ASSIGN_OR_RETURN(AxisClasses classes, AxisClasses::Of(*chain.graph));
      std::optional<ChainTiling> tiling = ChooseCuts(classes, family.size() > 1, target);
      if (tiling) tiled.push_back({chain, std::move(classes), *std::move(tiling)});
    }
    if (tiled.size() == family.size()) std::ranges::move(tiled, std::back_inserter(chosen));
  }
  return chosen;
}

// Copies the ops in their order, but brings forward those that a chain needs when its first sink
// comes up.
class ChainReplacer {
 public:
  ChainReplacer(const Graph& graph, const std::vector<TiledChain>& chains)
      : graph_(graph),
        map_(graph),
        needs_(PredecessorsOf(graph)),
        chain_of_(graph.ops.size()),
        is_done_(graph.ops.size()) {
    for (const TiledChain& tiled : chains) {
      for (const Value result : tiled.chain.results) {
        chain_of_[result.op->id] = &tiled;
        needs_[result.op->id].clear();
        for (const Value input : tiled.chain.inputs) needs_[result.op->id].push_back(input.op->id);
      }
    }
  }

  absl::StatusOr<Region> Run() {
    map_.AddParameters(graph_, builder_);
    for (const auto& op : graph_.ops) {
      for (std::vector<int> pending = {op->id}; !pending.empty();) {
        SmallVector<int>& needs = needs_[pending.back()];
        EraseIf(needs, [&](int id) { return is_done_[id]; });
        if (!needs.empty()) {
          pending.push_back(needs.front());
          continue;
        }
        if (!is_done_[pending.back()]) Copy(*graph_.ops[pending.back()]);
        pending.pop_back();
      }
    }
    return builder_.Finish(map_.Of(graph_.results));
  }

 private:
  void Copy(const Op& op) {
    is_done_[op.id] = true;
    if (op.opcode == Opcode::kParameter) return;
    builder_.set_location(op.location);
    const TiledChain* tiled = chain_of_[op.id];
    if (tiled == nullptr) return map_.Set(op.results(), builder_.Clone(op, map_.Of(op.operands)));
    Tensors inputs = ToTensors(builder_, map_.Of(tiled->chain.inputs));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = tiled->chain.graph->parameters[i].shape();
      if (inputs[i].shape() != shape) inputs[i] = Iota(builder_, shape, 0);
    }
    const Tensors made = ChainLoops(*tiled).Build(inputs);
    for (size_t i = 0; i < made.size(); ++i) {
      const Value result = tiled->chain.results[i];
      const auto order = tiled->chain.orders.find(result.id());
      map_[result] =
          order == tiled->chain.orders.end() ? made[i] : Transpose(made[i], order->second);
      is_done_[result.op->id] = true;
    }
  }

  const Graph& graph_;
  Builder builder_;
  ValueMap map_;
  // By op id.
  std::vector<SmallVector<int>> needs_;
  std::vector<const TiledChain*> chain_of_;  // Of a sink.
  std::vector<bool> is_done_;
};

}  // namespace

absl::StatusOr<Region> TileChains(const Graph& graph, const Target& target) {
  const auto tile = [&](const Graph& each) -> absl::StatusOr<Region> {
    TENON_ASSIGN_OR_RETURN(const std::vector<TiledChain> chains, ChooseChains(each, target));
    return ChainReplacer(each, chains).Run();
  };
  return ApplyInsideOut(graph, tile, IsControlFlow);
}

}  // namespace tenon
