#include "core/passes/masks/tails.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/reducer.h"

namespace tenon {
namespace {

// Fewer would not repay the kernels that find the count.
constexpr int64_t kLeastKeys = 3 * kStepOfCounts;
constexpr int64_t kLeastScores = 1024;
// Bounds the recursion through ops that are built on demand, and the search for a mask's sources.
constexpr int kMaxDepth = 48;

// Whether iotas and splats alone make it. Such a mask is square, and has a row that sees the last
// key.
bool IsFixed(Value value, int& budget) {
  const Op& op = *value.op;
  --budget;
  return budget > 0 && IsInlinable(op) &&
         std::ranges::all_of(op.operands, [&](Value operand) { return IsFixed(operand, budget); });
}

bool IsAlikeAlong(Value value, int64_t axis) {
  return SplatOf(value) != nullptr ||
         (value.op->opcode == Opcode::kBroadcast && !AxisOfOperand(*value.op, axis));
}

using OpSet = std::set<const Op*>;

class TailFinder {
 public:
  explicit TailFinder(const Graph& graph)
      : graph_(graph),
        depths_(graph.ops.size()),
        tails_{std::vector<Tail>(graph.ops.size()), std::vector<int>(graph.ops.size(), -1),
               std::vector<Cutoff>(graph.ops.size())} {}

  // Follows the tails of these masks. Returns those of them whose tail a product can skip.
  OpSet Follow(const OpSet& masks) {
    OpSet useful;
    OpSet exact;
    for (const auto& op : graph_.ops) {
      for (const Value operand : op->operands) {
        if (TailOf(operand))
          depths_[op->id] = std::max(depths_[op->id], depths_[operand.op->id] + 1);
      }
      const Cutoff inherited = depths_[op->id] < kMaxDepth ? CutoffOf(*op) : Cutoff();
      tails_.known[op->id] = {
          !inherited && masks.contains(op.get()) ? Cutoff{op.get(), *AxisOfKeys(*op)} : inherited};
      const int skipped = tails_.skipping[op->id] = SkippedOperand(*op);
      if (op->opcode != Opcode::kDot || skipped < 0) continue;
      const Op* mask =
          TailOf(TailOf(op->operands[skipped]).cutoff.source->operands[0]).cutoff.source;
      (op->attrs.Enum<Precision>(Attr::kPrecision) == Precision::kHighest ? exact : useful)
          .insert(mask);
    }
    for (const Op* mask : exact) useful.erase(mask);
    return useful;
  }

  Tails Finish() {
    FindNeeds();
    return std::move(tails_);
  }

 private:
  const Tail& TailOf(Value value) const { return tails_.known[value.op->id]; }
  bool HasZeroTail(Value value) const { return TailOf(value) && TailOf(value).is_zero(); }

  Cutoff CutoffOf(const Op& op) const {
    const auto with_tail =
        std::ranges::find_if(op.operands, [&](Value x) { return static_cast<bool>(TailOf(x)); });
    if (with_tail == op.operands.end()) return {};
    const Cutoff cutoff = TailOf(*with_tail).cutoff;
    if (const std::optional<int64_t> axis = AxisOfResult(op, cutoff.axis))
      return {cutoff.source, *axis};
    if (op.kind() != OpKind::kElementwise || !IsFloat(op.shape().type)) return {};
    if (TailOf(*with_tail).is_zero()) return StaysZero(op, cutoff) ? cutoff : Cutoff();
    const auto is_alike = [&](Value x) {
      return TailOf(x).cutoff == cutoff || IsAlikeAlong(x, cutoff.axis);
    };
    if (!std::ranges::all_of(op.operands, is_alike)) return {};
    return {op.opcode == Opcode::kExp ? &op : cutoff.source, cutoff.axis};
  }

  // Zero times anything counts as zero: what a mask hides does not matter, even if it is not
  // finite.
  bool StaysZero(const Op& op, const Cutoff& cutoff) const {
    const auto is_zero = [&](int i) {
      return TailOf(op.operands[i]).cutoff == cutoff || IsZero(op.operands[i]);
    };
    switch (op.opcode) {
      case Opcode::kMultiply:
        return true;
      case Opcode::kConvert:
      case Opcode::kDivide:
      case Opcode::kNegate:
        return is_zero(0);
      case Opcode::kAdd:
      case Opcode::kSubtract:
        return is_zero(0) && is_zero(1);
      case Opcode::kSelect:
        return is_zero(1) && is_zero(2);
      default:
        return false;
    }
  }

  int SkippedOperand(const Op& op) const {
    if (op.opcode == Opcode::kDot)
      return HasZeroTail(op.operands[0]) ? 0 : HasZeroTail(op.operands[1]) ? 1 : -1;
    if (op.opcode != Opcode::kReduce || op.result_count() > 1) return -1;
    const Tail& tail = TailOf(op.operands[0]);
    if (!tail || !Contains(op.attrs.Ints(Attr::kDimensions), tail.cutoff.axis)) return -1;
    return SimpleReducer(*op.regions[0]) == (tail.is_zero() ? Opcode::kAdd : Opcode::kMaximum) ? 0
                                                                                               : -1;
  }

  // Up to where the op needs an operand. Nothing, if it needs it all.
  Cutoff NeedOf(const Op& op, int operand) const {
    if (tails_.skipping[op.id] == operand) return TailOf(op.operands[operand]).cutoff;
    const Cutoff& own = tails_.known[op.id].cutoff;
    if (own.source == &op && op.opcode != Opcode::kExp)
      return MaskOf(op, own.axis)->scores == operand ? own : Cutoff();
    const Cutoff& need = tails_.needed[op.id];
    if (!need || op.kind() == OpKind::kElementwise) return need;
    const std::optional<int64_t> axis =
        op.opcode == Opcode::kBroadcast ? std::nullopt : AxisOfOperand(op, need.axis);
    return axis ? Cutoff{need.source, *axis} : Cutoff();
  }

  // Only the ops that have a tail, and those that come from a product, are cut short.
  std::vector<int> DepthsAfterProducts() const {
    std::vector<int> depths(graph_.ops.size());
    for (const auto& op : graph_.ops) {
      int& depth = depths[op->id];
      const bool keeps_scores = op->kind() == OpKind::kElementwise ||
                                op->opcode == Opcode::kReshape || op->opcode == Opcode::kTranspose;
      for (const Value operand : op->operands) {
        if (keeps_scores && depths[operand.op->id] > 0)
          depth = std::max(depth, depths[operand.op->id] + 1);
      }
      if (op->opcode == Opcode::kDot) depth = 1;
      if (depth > kMaxDepth || (depth > 0 && !IsFloat(op->shape().type))) depth = 0;
    }
    return depths;
  }

  void FindNeeds() {
    const std::vector<int> depths = DepthsAfterProducts();
    std::vector<bool> is_used(graph_.ops.size());
    for (const Value result : graph_.results) is_used[result.op->id] = true;
    for (const auto& op : std::views::reverse(graph_.ops)) {
      const bool may_be_cut =
          (depths[op->id] > 0 || tails_.known[op->id]) && tails_.skipping[op->id] < 0;
      if (!may_be_cut) tails_.needed[op->id] = {};
      for (int i = 0; i < std::ssize(op->operands); ++i) {
        const int id = op->operands[i].op->id;
        const Cutoff need = NeedOf(*op, i);
        tails_.needed[id] = !is_used[id] || tails_.needed[id] == need ? need : Cutoff();
        is_used[id] = true;
      }
    }
  }

  const Graph& graph_;
  std::vector<int> depths_;  // By op id: how many ops lie between it and its mask.
  Tails tails_;
};

}  // namespace

std::optional<int64_t> AxisOfKeys(const Op& op) {
  if (op.opcode != Opcode::kSelect && op.opcode != Opcode::kAdd) return std::nullopt;
  const Dims& dims = op.shape().dims;
  const int64_t axis =
      std::ranges::find_if(std::views::reverse(dims), [](int64_t size) { return size > 1; })
          .base() -
      dims.begin() - 1;
  if (axis < 0 || dims[axis] < kLeastKeys || dims[axis] > INT32_MAX / 2 ||
      op.shape().elements() < kLeastScores)
    return std::nullopt;
  const std::optional<Mask> mask = MaskOf(op, axis);
  int budget = kMaxDepth;
  return mask && !IsFixed(mask->condition.value, budget) ? std::optional(axis) : std::nullopt;
}

std::optional<Tails> FindTails(const Graph& graph) {
  OpSet masks;
  for (const auto& op : graph.ops) {
    if (AxisOfKeys(*op)) masks.insert(op.get());
  }
  masks = TailFinder(graph).Follow(masks);
  if (masks.empty()) return std::nullopt;
  TailFinder finder(graph);
  finder.Follow(masks);
  return finder.Finish();
}

}  // namespace tenon
