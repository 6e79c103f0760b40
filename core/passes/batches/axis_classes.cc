#include "core/passes/batches/axis_classes.h"

#include <algorithm>

#include "core/ir/loops.h"
#include "core/ir/ops/factorization.h"
#include "core/ir/rewrite.h"
#include "core/passes/batches/masked_loops.h"
#include "core/passes/loops/trip_count.h"

namespace tenon {
namespace {

using Walks = decltype(Loop::walks);
using Groups = absl::InlinedVector<Walks, 4>;

bool IsFreeToCopy(const Op& op) {
  return op.opcode == Opcode::kBroadcast || op.opcode == Opcode::kIota ||
         (op.opcode == Opcode::kConstant && ConstantOf(op.result())->is_splat());
}

absl::StatusOr<Region> CopyForEachUse(const Graph& graph) {
  Builder builder;
  ValueMap map(graph);
  map.AddParameters(graph, builder);
  const auto use = [&](const Values& values) {
    Values used = map.Of(values);
    for (Value& value : used) {
      if (value.rank() > 0 && IsFreeToCopy(*value.op)) {
        value = builder.Clone(*value.op, value.op->operands)[0];
      }
    }
    return used;
  };
  for (const auto& op : graph.ops) {
    if (op->opcode == Opcode::kParameter) continue;
    map.Set(op->results(), builder.Clone(*op, use(op->operands)));
  }
  return builder.Finish(use(graph.results));
}

Groups AxesKeptByReshape(const Dims& from, const Dims& to) {
  Groups kept;
  const Dims from_strides = RowMajorStrides(from);
  const Dims to_strides = RowMajorStrides(to);
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    for (int64_t j = 0; j < std::ssize(to); ++j) {
      if (from[i] > 1 && from[i] == to[j] && from_strides[i] == to_strides[j]) {
        kept.push_back({{0, i}, {1, j}});
      }
    }
  }
  return kept;
}

// The groups of axes that the op can take any part of, if it is the same part of each.
Groups FreeAxesOf(const Op& op) {
  Groups groups;
  const int operands = static_cast<int>(op.operands.size());
  if (op.opcode == Opcode::kReshape)
    return AxesKeptByReshape(op.operands[0].dims(), op.shape().dims);
  if (op.kind() == OpKind::kSource || op.opcode == Opcode::kOptimizationBarrier) {
    if (op.opcode == Opcode::kConstant && !IsFreeToCopy(op)) return groups;
    for (int i = 0; i < op.result_count(); ++i) {
      for (int64_t axis = 0; axis < op.shapes[i].rank(); ++axis) {
        if (op.opcode == Opcode::kIota && axis == op.attrs.Int(Attr::kIotaDimension)) continue;
        groups.push_back(operands == 0 ? Walks{{i, axis}} : Walks{{i, axis}, {operands + i, axis}});
      }
    }
  } else if (op.opcode == Opcode::kCustomCall) {
    if (!IsFactorization(op) || !FactorizationOf(op).ok()) return groups;
    for (int64_t axis = 0; axis < op.operands[0].rank() - 2; ++axis) {
      groups.emplace_back();
      for (int array = 0; array < operands + op.result_count(); ++array)
        groups.back().push_back({array, axis});
    }
  } else {
    for (const Loop& loop : LoopsOf(op)) {
      if (loop.is_aligned && loop.role == Loop::Role::kFree) groups.push_back(loop.walks);
    }
  }
  return groups;
}

void VisitScope(const AxisClasses::Scope& scope, double runs, const AxisClasses::Visitor& visit) {
  for (const auto& op : scope.graph->ops) {
    visit(scope, *op, runs);
    for (const AxisClasses::Scope& region : scope.regions[op->id]) {
      VisitScope(region, runs * RunsOfEachRegion(*op), visit);
    }
  }
}

}  // namespace

absl::StatusOr<AxisClasses> AxisClasses::Of(const Graph& graph) {
  AxisClasses classes;
  TENON_ASSIGN_OR_RETURN(classes.graph_, ApplyInsideOut(graph, CopyForEachUse, IsControlFlow));
  classes.outermost_ = classes.Enter(*classes.graph_, nullptr);
  classes.Finish();
  return classes;
}

std::optional<int64_t> AxisClasses::AxisOf(const Scope& scope, Value value, Class wanted) const {
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    if (ClassOf(scope, value, axis) == wanted) return axis;
  }
  return std::nullopt;
}

SmallVector<AxisClasses::Class> AxisClasses::FreeClassesOf(const Scope& scope, const Op& op) const {
  const Values arrays = Join(op.operands, op.results());
  absl::InlinedVector<Class, 16> of_axes;
  for (const Value array : arrays) {
    for (int axis = 0; axis < array.rank(); ++axis) of_axes.push_back(ClassOf(scope, array, axis));
  }
  SmallVector<Class> free;
  for (const Walks& group : FreeAxesOf(op)) {
    const Class which = ClassOf(scope, arrays[group[0].array], group[0].axis);
    if (std::ssize(group) == std::ranges::count(of_axes, which)) free.push_back(which);
  }
  return free;
}

void AxisClasses::ForEachOp(const Visitor& visit) const { VisitScope(outermost_, 1, visit); }

// The op `exempt` may take an axis whole and still leave it separable.
AxisClasses::Scope AxisClasses::Enter(const Graph& graph, const Op* exempt) {
  Scope scope = {&graph, {}, std::vector<std::vector<Scope>>(graph.ops.size())};
  for (const auto& op : graph.ops) {
    for (const Shape& shape : op->shapes) {
      scope.first_axes.push_back(static_cast<int>(parents_.size()));
      for (int i = 0; i < shape.rank(); ++i) parents_.push_back(static_cast<int>(parents_.size()));
    }
    is_tied_.resize(parents_.size());
    if (IsControlFlow(*op)) {
      JoinRegions(*op, scope);
    } else {
      JoinAxes(*op, scope, op.get() == exempt);
    }
  }
  return scope;
}

void AxisClasses::JoinRegions(const Op& op, Scope& scope) {
  const Values arguments(op.operands.begin() + (IsLoop(op) ? 0 : 1), op.operands.end());
  for (size_t i = 0; i < op.regions.size(); ++i) {
    const Graph& region = *op.regions[i];
    const bool is_condition = IsLoop(op) && i == 0;
    const Op* exempt = is_condition && MaskOf(op) ? region.results[0].op : nullptr;
    const Scope& inner = scope.regions[op.id].emplace_back(Enter(region, exempt));
    JoinValues(scope, arguments, inner, region.parameters);
    if (!is_condition) JoinValues(scope, op.results(), inner, region.results);
  }
  if (IsLoop(op)) JoinValues(scope, op.results(), scope, arguments);
}

void AxisClasses::JoinAxes(const Op& op, const Scope& scope, bool is_exempt) {
  const Values arrays = Join(op.operands, op.results());
  const auto number = [&](int array, int64_t axis) {
    return scope.first_axes[arrays[array].id()] + static_cast<int>(axis);
  };
  SmallVector<uint64_t> free_axes(arrays.size());  // As bits.
  for (const Walks& group : FreeAxesOf(op)) {
    for (const Loop::Walk& walk : group) {
      parents_[Root(number(walk.array, walk.axis))] = Root(number(group[0].array, group[0].axis));
      free_axes[walk.array] |= uint64_t{1} << walk.axis;
    }
  }
  for (int array = 0; !is_exempt && array < std::ssize(arrays); ++array) {
    for (int axis = 0; axis < arrays[array].rank(); ++axis) {
      if ((free_axes[array] >> axis & 1) == 0) is_tied_[number(array, axis)] = true;
    }
  }
}

void AxisClasses::JoinValues(const Scope& first_scope, const Values& first,
                             const Scope& second_scope, const Values& second) {
  for (size_t i = 0; i < first.size(); ++i) {
    for (int axis = 0; axis < first[i].rank(); ++axis) {
      parents_[Root(second_scope.first_axes[second[i].id()] + axis)] =
          Root(first_scope.first_axes[first[i].id()] + axis);
    }
  }
}

int AxisClasses::Root(int axis) {
  for (; parents_[axis] != axis; axis = parents_[axis]) parents_[axis] = parents_[parents_[axis]];
  return axis;
}

void AxisClasses::Finish() {
  for (int axis = 0; axis < std::ssize(parents_); ++axis) {
    const int root = Root(axis);
    parents_[axis] = root;
    if (is_tied_[axis]) is_tied_[root] = true;
  }
  is_repeated_.resize(parents_.size());
  ForEachOp([&](const Scope& scope, const Op& op, double) {
    for (const Value result : op.results()) {
      for (int axis = 0; axis < result.rank(); ++axis) {
        const Class which = ClassOf(scope, result, axis);
        if (AxisOf(scope, result, which) != axis) is_repeated_[which] = true;
      }
    }
  });
}

}  // namespace tenon
