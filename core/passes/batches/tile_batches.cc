// Runs a loop over a batch of independent members as a whole loop for each tile of the batch. That
// takes one fork and join in all, keeps a tile in its thread's cache, and lets it end by itself.
#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/passes/batches/maps.h"
#include "core/passes/batches/masked_loops.h"
#include "core/passes/batches/shrink.h"
#include "core/passes/batches/streams.h"
#include "core/passes/batches/tile_choice.h"
#include "core/passes/loops/trip_count.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

using Scope = AxisClasses::Scope;

Tensors RunTile(const AxisClasses& classes, const TileChoice& choice,
                const std::vector<TiledArray>& arrays, Tensor first, const Tensors& state) {
  Builder& builder = *first.builder;
  Values tiles = ToValues(state);
  for (size_t i = 0; i < tiles.size(); ++i) {
    if (!arrays[i].axis || arrays[i].is_cut) continue;
    Shape shape = tiles[i].shape();
    shape.dims[*arrays[i].axis] = choice.tiling.tile;
    tiles[i] = Splat(builder, shape, 0);
  }
  const Values results =
      InlineShrunk(classes, {{choice.batch, choice.tiling.tile}}, tiles, builder);
  if (tiles == ToValues(state) || !builder.status().ok()) return ToTensors(builder, results);
  return LoopOnWholeStreams(*results[0].op, state, first);
}

// Every tile computes a result that all members share. Each writes it to a row of its own, and the
// first row is taken.
Tensors RunInTiles(const AxisClasses& classes, const TileChoice& choice, const Tensors& initial,
                   const std::vector<bool>& is_needed) {
  const Scope& scope = classes.outermost();
  const std::vector<bool> is_stream = FindStreams(*scope.graph->results[0].op);
  std::vector<TiledArray> arrays;
  std::vector<size_t> shared;
  for (size_t i = 0; i < initial.size(); ++i) {
    const std::optional<int64_t> axis =
        classes.AxisOf(scope, scope.graph->parameters[i], choice.batch);
    const Value result = scope.graph->results[i];
    const bool stays_whole = axis && is_stream[i] && StaysWhole(result, *axis, choice.tiling.tile);
    const bool is_updated = stays_whole ? UpdatedOperand(result).has_value() : is_needed[i];
    arrays.push_back({initial[i], axis, axis && is_updated, axis && !stays_whole});
    if (!axis && is_needed[i]) shared.push_back(i);
  }
  for (const size_t i : shared) {
    const Shape rows = {initial[i].type(), Join({choice.tiling.count()}, initial[i].dims())};
    arrays.push_back({.whole = Splat(*initial[i].builder, rows, 0), .is_updated = true});
  }
  Tensors results = ForEachTile(arrays, choice.tiling, [&](Tensor first, const Tensors& all) {
    Tensors state =
        RunTile(classes, choice, arrays, first, {all.begin(), all.begin() + std::ssize(initial)});
    for (const size_t i : shared) {
      Tensors starts(1 + state[i].rank(), SplatLike(first, 0));
      starts[0] = first / static_cast<double>(choice.tiling.tile);
      state.push_back(DynamicUpdateSlice(all[state.size()],
                                         Reshape(state[i], Join({1}, state[i].dims())), starts));
    }
    return state;
  });
  for (size_t i = 0; i < shared.size(); ++i) {
    results[shared[i]] =
        Reshape(SliceAxis(results[initial.size() + i], 0, 0, 1), initial[shared[i]].dims());
  }
  results.resize(initial.size());
  return results;
}

absl::StatusOr<std::optional<Tensors>> TileLoop(const Op& loop, const Tensors& initial,
                                                const std::vector<int>& uses,
                                                const Target& target) {
  if (initial.empty() || !MayRunInTiles(loop)) return std::nullopt;
  std::vector<bool> is_needed;
  for (const Value result : loop.results()) {
    is_needed.push_back(uses[result.id()] > 0 && UpdatedOperand(result));
  }
  if (std::optional<Tensors> mapped = ShareMap(loop, initial, is_needed, target)) return mapped;
  Op counted = loop;
  if (const std::optional<int64_t> trips = TripCountOf(loop))
    counted.attrs.Set(Attr::kTripCount, *trips);
  Builder alone;
  Values parameters;
  for (const Shape& shape : loop.shapes) parameters.push_back(alone.Parameter(shape));
  TENON_ASSIGN_OR_RETURN(const Region graph, alone.Finish(alone.Clone(counted, parameters)));
  TENON_ASSIGN_OR_RETURN(const AxisClasses classes, AxisClasses::Of(*graph));
  const std::optional<TileChoice> choice = ChooseTiles(classes, target);
  if (!choice) return std::nullopt;
  return RunInTiles(classes, *choice, initial, is_needed);
}

// Takes the outermost loops that gain.
absl::StatusOr<Region> TileLoops(const Graph& graph, const Target& target) {
  const std::vector<int> uses = CountUses(graph);
  const auto visit = [&](const Op& op, const Tensors& operands,
                         Builder& builder) -> absl::StatusOr<std::optional<Tensors>> {
    if (!IsControlFlow(op) || op.attrs.Has(Attr::kIndependentTrips)) return std::nullopt;
    if (IsLoop(op)) {
      TENON_ASSIGN_OR_RETURN(std::optional<Tensors> tiled, TileLoop(op, operands, uses, target));
      if (tiled) return tiled;
    }
    Op entered = op;
    for (Region& region : entered.regions) {
      if (HasOp(*region, IsLoop)) {
        TENON_ASSIGN_OR_RETURN(region, TileLoops(*region, target));
      }
    }
    return ToTensors(builder, builder.Clone(entered, ToValues(operands)));
  };
  return Rewrite(graph, [&](const Op& op, const Tensors& operands, Builder& builder) {
    return OrFail(visit(op, operands, builder), builder);
  });
}

std::optional<Tensors> DropMaskOfOneMember(const Op& op, const Tensors& operands,
                                           Builder& builder) {
  const std::optional<Value> mask = IsLoop(op) ? MaskOf(op) : std::nullopt;
  if (!mask || mask->shape().elements() != 1) return std::nullopt;
  const Region body = OrFail(BodyWithoutMask(op, *mask), builder, op.regions[1]);
  return Emit(Opcode::kWhile, operands, op.attrs, {op.regions[0], body}, op.shapes);
}

}  // namespace

absl::StatusOr<Region> TileBatches(const Graph& graph, const Target& target) {
  TENON_ASSIGN_OR_RETURN(const Region tiled, TileLoops(graph, target));
  return RewriteInsideOut(*tiled, DropMaskOfOneMember, IsControlFlow);
}

}  // namespace tenon
