#include "core/target/scores.h"

#include <algorithm>

#include "core/ir/fusion.h"
#include "core/ir/ops/views.h"

namespace tenon::gpu {
namespace {

// Which of a dot's operands change along an axis, as bits.
constexpr int64_t kLhs = 1, kRhs = 2;

// How an array derives from one dot.
struct Descent {
  bool operator==(const Descent& other) const {
    return std::ranges::equal(views, other.views, [](const Op* a, const Op* b) {
      return a->opcode == b->opcode && a->attrs == b->attrs && a->shape().dims == b->shape().dims;
    });
  }

  Dims changes;  // By axis.
  std::vector<const Op*> views;
};

Dims ChangesOfDot(const Op& dot) {
  const DotAxes axes = DotAxes::Of(dot);
  Dims changes(axes.lhs_batch.size(), kLhs | kRhs);
  changes.resize(changes.size() + axes.LhsFree(dot.operands[0].rank()).size(), kLhs);
  changes.resize(dot.shape().rank(), kRhs);
  for (size_t axis = 0; axis < changes.size(); ++axis) {
    if (dot.shape().dims[axis] == 1) changes[axis] = 0;
  }
  return changes;
}

// A reshape regroups runs of axes, and each new axis may have a part of any old one in its run.
Dims ChangesAfterReshape(const Dims& changes, const Dims& from, const Dims& to) {
  Dims after(to.size(), 0);
  for (size_t old = 0, next = 0; old < from.size();) {
    const size_t first = next;
    int64_t joint = changes[old];
    for (int64_t had = from[old++], has = 1; had != has;) {
      if (has < had) {
        has *= to[next++];
      } else {
        joint |= changes[old];
        had *= from[old++];
      }
    }
    for (size_t axis = first; axis < next; ++axis) after[axis] = to[axis] == 1 ? 0 : joint;
  }
  return after;
}

// How the value derives from the dot, with no changes if it does not. Nothing if an element may
// need more than one of the dot's.
std::optional<Descent> DescentOf(const Graph& region, const Op& dot, Value wanted) {
  std::vector<Descent> descents(region.ops.size());
  descents[dot.id].changes = ChangesOfDot(dot);
  for (int id = dot.id + 1; id <= wanted.op->id; ++id) {
    const Op& op = *region.ops[id];
    Descent& descent = descents[id];
    for (const Value operand : op.operands) {
      const Descent& inherited = descents[operand.op->id];
      if (inherited.changes.empty()) continue;
      if (!descent.changes.empty() && descent != inherited) return std::nullopt;
      descent = inherited;
    }
    if (descent.changes.empty() || op.kind() == OpKind::kElementwise) continue;
    descent.views.insert(descent.views.begin(), &op);
    if (op.opcode == Opcode::kTranspose) {
      descent.changes = Pick(descent.changes, op.attrs.Ints(Attr::kPermutation));
    } else if (op.opcode == Opcode::kReshape) {
      descent.changes =
          ChangesAfterReshape(descent.changes, op.operands[0].dims(), op.shape().dims);
    } else {
      return std::nullopt;
    }
  }
  return descents[wanted.op->id];
}

int64_t JointChanges(const Dims& changes, const Dims& axes) {
  int64_t joint = 0;
  for (const int64_t axis : axes) joint |= changes[axis];
  return joint;
}

// For a reduction, all axes that it keeps start as lines.
ScoreForm AxesOf(const Op& hero, int operand) {
  const int rank = hero.operands[operand].rank();
  if (hero.opcode == Opcode::kReduce) {
    const Dims kept = OtherAxes(rank, hero.attrs.Ints(Attr::kDimensions));
    return {operand, {}, kept, OtherAxes(rank, kept)};
  }
  const DotAxes axes = DotAxes::Of(hero);
  return operand == 0 ? ScoreForm{0, axes.lhs_batch, axes.LhsFree(rank), axes.lhs_contracting}
                      : ScoreForm{1, axes.rhs_batch, axes.RhsFree(rank), axes.rhs_contracting};
}

std::optional<ScoreForm> FormOfOperand(const Graph& region, const Op& hero, int operand,
                                       const Target& target) {
  ScoreForm form = AxesOf(hero, operand);
  for (const auto& op : region.ops) {
    if (op->opcode != Opcode::kDot || op.get() == &hero) continue;
    const std::optional<MatrixUnit> unit = UnitOf(*op, target);
    const std::optional<Descent> descent = DescentOf(region, *op, hero.operands[operand]);
    if (!unit || !descent || descent->changes.empty()) return std::nullopt;
    const int64_t with_steps = JointChanges(descent->changes, form.steps);
    if (with_steps != kLhs && with_steps != kRhs) return std::nullopt;
    for (const int64_t axis : Dims(form.lines)) {
      if ((descent->changes[axis] & with_steps) == 0) continue;
      if (hero.opcode != Opcode::kReduce) return std::nullopt;
      form.batch.push_back(axis);
      form.lines.erase(std::ranges::find(form.lines, axis));
    }
    form.sources.push_back({op.get(), *unit, with_steps == kLhs ? 1 : 0, descent->views});
  }
  return form.sources.empty() ? std::nullopt : std::optional(form);
}

}  // namespace

std::optional<ScoreForm> ScoreFormOf(const Graph& region, const Target& target) {
  const Op& hero = *HeroOf(region);
  if (hero.opcode == Opcode::kConvolution) return std::nullopt;
  std::optional<ScoreForm> form = FormOfOperand(region, hero, 0, target);
  return form || hero.opcode != Opcode::kDot ? form : FormOfOperand(region, hero, 1, target);
}

}  // namespace tenon::gpu
