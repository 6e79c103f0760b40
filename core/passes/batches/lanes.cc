// A batch of small arrays has short innermost axes, which leave most lanes of a vector idle. With
// the batch as the last axis, every op works on whole vectors, one member in each lane.
#include <algorithm>

#include "core/ir/rewrite.h"
#include "core/passes/batches/lane_choice.h"
#include "core/passes/passes.h"

namespace tenon {
namespace {

using Scope = AxisClasses::Scope;

// The axes of an array in their new order, and the new place of each.
struct Layout {
  Dims order;

  Dims PlacesOf(const Dims& axes) const { return Pick(InversePermutation(order), axes); }
  Dims SortedPlacesOf(const Dims& axes) const {
    Dims places = PlacesOf(axes);
    std::ranges::sort(places);
    return places;
  }
  Shape Of(const Shape& shape) const { return {shape.type, Pick(shape.dims, order)}; }
};

// For an op whose attributes all speak of the axes of one array.
void MoveAxesOfAttributes(Op& op, const Layout& layout) {
  using enum Attr;
  for (const Attr key : {kStartIndices, kLimitIndices, kStrides, kSliceSizes, kEdgePaddingLow,
                         kEdgePaddingHigh, kInteriorPadding}) {
    if (op.attrs.Has(key)) op.attrs.Set(key, Pick(op.attrs.Ints(key), layout.order));
  }
  for (const Attr key : {kDimension, kIotaDimension}) {
    if (op.attrs.Has(key)) op.attrs.Set(key, layout.PlacesOf({op.attrs.Int(key)})[0]);
  }
  if (op.attrs.Has(kDimensions))
    op.attrs.Set(kDimensions, layout.PlacesOf(op.attrs.Ints(kDimensions)));
}

void MoveAxesOfWindows(Op& op, const Layout& array, const Layout& indices, const Layout& windows) {
  GatherAxes axes = GatherAxes::Of(op);
  std::vector<std::pair<int64_t, int64_t>> batches;
  for (size_t i = 0; i < axes.operand_batch.size(); ++i) {
    batches.emplace_back(array.PlacesOf(axes.operand_batch)[i],
                         indices.PlacesOf(axes.indices_batch)[i]);
  }
  std::ranges::sort(batches);
  for (size_t i = 0; i < batches.size(); ++i)
    std::tie(axes.operand_batch[i], axes.indices_batch[i]) = batches[i];
  axes.offsets = windows.SortedPlacesOf(axes.offsets);
  axes.collapsed = array.SortedPlacesOf(axes.collapsed);
  axes.indexed = array.PlacesOf(axes.indexed);
  if (axes.index_vector < std::ssize(indices.order))
    axes.index_vector = indices.PlacesOf({axes.index_vector})[0];
  axes.WriteTo(op.attrs);
}

// A dot as a sum of products, with the axes of its result in a given order.
Tensor SumOfProducts(const Op& dot, const Tensors& operands, const Layout& result) {
  const DotAxes axes = DotAxes::Of(dot);
  const Dims depths = Pick(operands[0].dims(), axes.lhs_contracting);
  const Dims dims = Join(depths, result.Of(dot.shape()).dims);
  const auto spread = [&](int side, const Dims& contracting, const Dims& batch, const Dims& free,
                          int64_t first_free) {
    Dims places =
        result.PlacesOf(Join(Sequence(std::ssize(batch)), Sequence(std::ssize(free), first_free)));
    for (int64_t& place : places) place += std::ssize(depths);
    places = Join(Sequence(std::ssize(depths)), places);
    return Broadcast(operands[side], dims,
                     Pick(places, InversePermutation(Join(Join(contracting, batch), free))));
  };
  const Dims rows = axes.LhsFree(operands[0].rank());
  const int64_t batches = std::ssize(axes.lhs_batch);
  const Tensor products = spread(0, axes.lhs_contracting, axes.lhs_batch, rows, batches) *
                          spread(1, axes.rhs_contracting, axes.rhs_batch,
                                 axes.RhsFree(operands[1].rank()), batches + std::ssize(rows));
  return Reduce(products, Opcode::kAdd, Sequence(std::ssize(depths))) + 0;
}

class LaneMover {
 public:
  LaneMover(const AxisClasses& classes, std::set<AxisClasses::Class> chosen)
      : classes_(classes), chosen_(std::move(chosen)) {}

  // Only inner graphs have their parameters and results in the new layouts.
  absl::StatusOr<Region> Rebuild(const Scope& scope) const {
    const Graph& graph = *scope.graph;
    const bool is_outermost = &scope == &classes_.outermost();
    Builder builder;
    ValueMap map(graph);
    for (const Value parameter : graph.parameters) {
      const Layout layout = LayoutOf(scope, parameter);
      const Tensor given = {
          builder.Parameter(is_outermost ? parameter.shape() : layout.Of(parameter.shape())),
          &builder};
      map[parameter] = is_outermost ? Transpose(given, layout.order) : given;
    }
    for (const auto& op : graph.ops) {
      if (op->opcode == Opcode::kParameter) continue;
      builder.set_location(op->location);
      TENON_ASSIGN_OR_RETURN(const Values results,
                             Move(scope, *op, ToTensors(builder, map.Of(op->operands)), builder));
      TENON_RETURN_IF_ERROR(builder.status());
      map.Set(op->results(), results);
    }
    const Tensors results = ToTensors(builder, map.Of(graph.results));
    return builder.Finish(
        ToValues(is_outermost ? AsTheyWere(scope, graph.results, results) : results));
  }

 private:
  std::optional<int64_t> LaneAxisOf(const Scope& scope, Value value) const {
    for (int64_t axis = 0; axis < value.rank(); ++axis) {
      if (chosen_.contains(classes_.ClassOf(scope, value, axis))) return axis;
    }
    return std::nullopt;
  }

  Layout LayoutOf(const Scope& scope, Value value) const {
    const std::optional<int64_t> axis = LaneAxisOf(scope, value);
    return {axis ? Join(OtherAxes(value.rank(), {*axis}), {*axis}) : Sequence(value.rank())};
  }

  Tensors AsTheyWere(const Scope& scope, const Values& originals, Tensors moved) const {
    for (size_t i = 0; i < moved.size(); ++i) {
      moved[i] = Transpose(moved[i], InversePermutation(LayoutOf(scope, originals[i]).order));
    }
    return moved;
  }

  // Whether the op's arrays have one chosen class between them, which it takes freely.
  bool RunsInLanes(const Scope& scope, const Op& op) const {
    std::set<AxisClasses::Class> found;
    for (const Value array : Join(op.operands, op.results())) {
      if (const auto axis = LaneAxisOf(scope, array))
        found.insert(classes_.ClassOf(scope, array, *axis));
    }
    return found.size() == 1 && HasFormInLanes(op) &&
           std::ranges::count(classes_.FreeClassesOf(scope, op), *found.begin()) > 0;
  }

  absl::StatusOr<Values> Move(const Scope& scope, const Op& op, const Tensors& operands,
                              Builder& builder) const {
    // The simplifier folds transposes into these two.
    const bool absorbs_transposes =
        op.opcode == Opcode::kBroadcast || op.opcode == Opcode::kTranspose;
    if (!IsControlFlow(op) && (absorbs_transposes || !RunsInLanes(scope, op))) {
      Values results = builder.Clone(op, ToValues(AsTheyWere(scope, op.operands, operands)));
      for (Value& result : results) {
        result = Transpose({result, &builder}, LayoutOf(scope, op.result(result.index)).order);
      }
      return results;
    }
    if (op.opcode == Opcode::kDot) {
      return Values{SumOfProducts(op, AsTheyWere(scope, op.operands, operands),
                                  LayoutOf(scope, op.result()))};
    }
    Op moved = op;
    moved.operands = ToValues(operands);
    for (const Value result : op.results())
      moved.shapes[result.index] = LayoutOf(scope, result).Of(result.shape());
    for (size_t i = 0; i < scope.regions[op.id].size(); ++i) {
      TENON_ASSIGN_OR_RETURN(moved.regions[i], Rebuild(scope.regions[op.id][i]));
    }
    if (!IsControlFlow(op)) MoveAxes(scope, op, moved);
    return builder.Add(std::move(moved));
  }

  void MoveAxes(const Scope& scope, const Op& op, Op& moved) const {
    const Layout layout = LayoutOf(scope, op.operands.empty() ? op.result() : op.operands[0]);
    MoveAxesOfAttributes(moved, layout);
    if (op.opcode == Opcode::kConstant) {
      moved.attrs.Set(Attr::kValue, ConstantOf(op.result())->WithShape(moved.shape()));
    } else if (op.opcode == Opcode::kGather || op.opcode == Opcode::kScatter) {
      MoveAxesOfWindows(
          moved, layout, LayoutOf(scope, op.operands[op.result_count()]),
          LayoutOf(scope, op.opcode == Opcode::kGather ? op.result() : op.operands.back()));
    } else if (op.opcode == Opcode::kDynamicSlice || op.opcode == Opcode::kDynamicUpdateSlice) {
      const Values starts(moved.operands.end() - std::ssize(layout.order), moved.operands.end());
      std::ranges::transform(layout.order, moved.operands.end() - std::ssize(starts),
                             [&](int64_t axis) { return starts[axis]; });
    }
  }

  const AxisClasses& classes_;
  const std::set<AxisClasses::Class> chosen_;
};

}  // namespace

absl::StatusOr<Region> LayBatchesInLanes(const Graph& graph, const Target& target) {
  TENON_ASSIGN_OR_RETURN(const AxisClasses classes, AxisClasses::Of(graph));
  std::set<AxisClasses::Class> chosen = ChooseLanes(classes, target);
  if (chosen.empty()) return classes.graph();
  return LaneMover(classes, std::move(chosen)).Rebuild(classes.outermost());
}

}  // namespace tenon
