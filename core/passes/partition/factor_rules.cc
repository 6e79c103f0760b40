// Which loops of an op may be split among devices.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/ir/loops.h"
#include "core/ir/ops/factorization.h"
#include "core/ir/reducer.h"
#include "core/ir/sharding.h"
#include "core/passes/partition/factors.h"
#include "core/passes/partition/halos.h"

namespace tenon::partition {
namespace {

// Of sending a scatter's update to every device and applying it there, in reduced elements.
constexpr int64_t kCostOfUpdate = 4;

// An array that covers less than one part in so many of a shifted axis is not split along it.
constexpr int64_t kMaxShrinkage = 4;

using Kind = Factor::Kind;
using Role = Loop::Role;

Shapes AllShapes(const Op& op) {
  Shapes shapes = ShapesOf(op.operands);
  shapes.insert(shapes.end(), op.shapes.begin(), op.shapes.end());
  return shapes;
}

// Partial sums add up to the product only if they are not converted to another kind of number.
bool HasPartialSums(const Op& product) {
  const ElementType from = product.operands[0].type();
  const ElementType to = product.shape().type;
  return from == to || (IsFloat(from) && IsFloat(to)) ||
         (IsInteger(from) && IsInteger(to) && BitWidth(to) >= BitWidth(from));
}

// Few updates are cheaper to gather than a whole array from each device is to reduce.
bool SplitsUpdates(const Op& scatter) {
  const Graph& combiner = *scatter.regions[0];
  return SimpleReducer(combiner) && !IsInexactProduct(combiner) &&
         scatter.operands.back().shape().elements() >= scatter.shape().elements() / kCostOfUpdate;
}

// Along an axis that the indices pick single elements of, a device can do the picks in its own
// tile, which it finds in i64 arithmetic. A gather's picks are then added up, which pays if they
// are fewer than what they are picked from.
Kind KindOfPicks(const Op& op) {
  if (op.operands[op.result_count()].type() == ElementType::kU64) return Kind::kWhole;
  if (op.opcode == Opcode::kScatter) return Kind::kFree;
  const ElementType type = op.shape().type;
  const bool adds_exactly = !IsComplex(type) && (!IsFloat(type) || BitWidth(type) >= 16);
  return adds_exactly && op.shape().elements() < op.operands[0].shape().elements() ? Kind::kReduced
                                                                                   : Kind::kWhole;
}

Kind KindOfAligned(const Op& op, const Loop& loop) {
  if (loop.role == Role::kFree) return Kind::kFree;
  if (loop.role == Role::kIndexed) return KindOfPicks(op);
  const bool can_split =
      IsProduct(op) ? HasPartialSums(op) : op.opcode != Opcode::kScatter || SplitsUpdates(op);
  return can_split ? Kind::kReduced : Kind::kWhole;
}

// Whether a sharding passes to or from this array along a loop that cannot be split.
bool PassesSharding(const Op& op, const Loop& loop, int array) {
  if (loop.role == Role::kReduced || loop.role == Role::kIndexed) return false;
  switch (op.opcode) {
    case Opcode::kConvolution:  // Otherwise each one of a chain would gather its input anew.
      return array != 0;
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kGather:
    case Opcode::kScatter:  // A window says nothing of the array that it lies in.
      return array < op.result_count() ||
             (array >= std::ssize(op.operands) && op.opcode != Opcode::kGather);
    default:
      return true;
  }
}

// Whether whatever lies past the end of the arrays along a factor can do no harm.
bool AllowsUnevenParts(const Op& op, Kind kind) {
  if (kind == Kind::kReduced) {  // The partitioner puts the identity there.
    return op.opcode == Opcode::kReduce && SimpleReducer(*op.regions[0]) &&
           !IsInexactProduct(*op.regions[0]);
  }
  const bool is_indexed = op.opcode == Opcode::kGather || op.opcode == Opcode::kScatter;
  const bool is_plain = op.kind() == OpKind::kElementwise || op.kind() == OpKind::kMovement ||
                        IsProduct(op) || op.opcode == Opcode::kReduce ||
                        op.opcode == Opcode::kReduceWindow;
  return kind == Kind::kFree && is_plain && !is_indexed &&
         std::ranges::none_of(op.regions, [](const Region& each) { return each->has_effects; });
}

// For the loop along this axis of the result. Returns whether halos can serve it.
bool AddShifted(const Op& op, int64_t axis, FactorRule& rule) {
  const std::optional<Footprint> first = FootprintOf(op, 0, axis);
  if (!first || !AllowsUnevenParts(op, Kind::kFree)) return false;
  const int64_t results = op.shape().dims[axis];
  const int64_t covered = results * first->stride;
  Factor factor = {INT64_MAX, Kind::kShifted, /*may_be_uneven=*/true};
  std::vector<FactorRule::Axis> axes;
  const auto add = [&](size_t array, int64_t along, int64_t size) {
    axes.push_back({array, along});
    factor.size = std::min(factor.size, size);
  };
  for (int i = 0; i < std::ssize(op.operands); ++i) {
    if (!FootprintOf(op, i, axis)) {
      if (op.opcode == Opcode::kConcatenate) return false;
      continue;
    }
    const int64_t size = op.operands[i].dims()[first->axis];
    if (size * first->spacing * kMaxShrinkage >= covered) add(i, first->axis, size);
  }
  if (covered * kMaxShrinkage >= op.operands[0].dims()[first->axis] * first->spacing) {
    for (int i = 0; i < op.result_count(); ++i) add(op.operands.size() + i, axis, results);
  }
  if (first->spacing > 1) {  // Every tile must start in the same phase.
    if (results % first->spacing != 0) return false;
    factor = {results / first->spacing, Kind::kShifted};
  }
  rule.Add(factor, axes);
  return true;
}

void AddLoop(const Op& op, const Shapes& shapes, const Loop& loop, FactorRule& rule) {
  const Loop::Walk* in_result = loop.WalkOf(static_cast<int>(op.operands.size()));
  if (!loop.is_aligned && in_result != nullptr && AddShifted(op, in_result->axis, rule)) return;
  std::vector<FactorRule::Axis> axes;
  int64_t size = 0;
  for (const Loop::Walk& walk : loop.walks) {
    if (!loop.is_aligned && !PassesSharding(op, loop, walk.array)) continue;
    axes.push_back({static_cast<size_t>(walk.array), walk.axis});
    size = std::gcd(size, shapes[walk.array].dims[walk.axis]);
  }
  if (loop.is_aligned) {
    const Kind kind = KindOfAligned(op, loop);
    return rule.Add({size, kind, AllowsUnevenParts(op, kind)}, axes);
  }
  if (axes.size() > 1) rule.Add({size, Kind::kWhole}, axes);
}

// Walks both shapes from the major end, and takes what their axes have in common.
void AddReshape(const Dims& from, const Dims& to, FactorRule& rule) {
  if (Product(to) == 0) return;
  int64_t i = 0;
  int64_t j = 0;
  int64_t from_rest = 1;
  int64_t to_rest = 1;
  while (true) {
    while (from_rest == 1 && i < std::ssize(from)) from_rest = from[i++];
    while (to_rest == 1 && j < std::ssize(to)) to_rest = to[j++];
    if (from_rest == 1) return;
    int64_t common = std::gcd(from_rest, to_rest);
    rule.Add({common, Kind::kFree, common == from[i - 1] && common == to[j - 1]},
             {{0, i - 1}, {1, j - 1}});
    if (common == 1) {  // Nothing is shared until two axes end together.
      while (from_rest != to_rest)
        from_rest < to_rest ? from_rest *= from[i++] : to_rest *= to[j++];
      common = from_rest;
    }
    from_rest /= common;
    to_rest /= common;
  }
}

// A factorisation has a batch, and any other call the factors that its attributes state.
void AddCustomCall(const Op& op, const Shapes& shapes, FactorRule& rule) {
  if (IsFactorization(op) && FactorizationOf(op).ok()) {
    for (int64_t axis = 0; axis < shapes[0].rank() - 2; ++axis) {
      std::vector<FactorRule::Axis> axes;
      for (size_t array = 0; array < shapes.size(); ++array) axes.push_back({array, axis});
      rule.Add({shapes[0].dims[axis]}, axes);
    }
    return;
  }
  std::map<int64_t, int64_t> numbers;  // The rule's, by the table's.
  for (const FactorRow& row : FactorRowsOf(op)) {
    if (row.size == 1) continue;
    const auto [number, is_new] = numbers.try_emplace(row.factor, std::ssize(rule.factors));
    if (is_new) rule.factors.push_back({row.size, row.is_free ? Kind::kFree : Kind::kWhole});
    rule.arrays[row.array][row.axis].push_back(number->second);
  }
}

}  // namespace

FactorRule RuleOf(const Op& op) {
  const Shapes shapes = AllShapes(op);
  FactorRule rule(shapes);
  if (op.opcode == Opcode::kCustomCall) {
    AddCustomCall(op, shapes, rule);
  } else if (op.opcode == Opcode::kReshape) {
    AddReshape(shapes[0].dims, shapes[1].dims, rule);
  } else {
    for (const Loop& loop : LoopsOf(op)) AddLoop(op, shapes, loop, rule);
  }
  return rule;
}

}  // namespace tenon::partition
