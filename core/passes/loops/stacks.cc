#include "core/passes/loops/stacks.h"

#include <algorithm>
#include <optional>

#include "core/ir/rewrite.h"
#include "core/passes/loops/trip_count.h"

namespace tenon {
namespace {

constexpr int kMaxIndexDepth = 8;

// An index that changes evenly, by its values on the first trip and the last.
struct Ramp {
  int64_t first;
  int64_t last;

  int64_t least() const { return std::min(first, last); }
};

class RampFinder {
 public:
  RampFinder(const Op& loop, int64_t trips) : loop_(loop), trips_(trips) {}

  // Only for values that stay within an i32, and so do not wrap.
  std::optional<Ramp> Of(Value index, int depth = 0) const {
    if (depth > kMaxIndexDepth || !IsSigned(index.type()) || BitWidth(index.type()) < 32)
      return std::nullopt;
    const std::optional<Ramp> ramp = OfOp(*index.op, depth + 1);
    return ramp && std::max(std::abs(ramp->first), std::abs(ramp->last)) <= INT32_MAX
               ? ramp
               : std::nullopt;
  }

 private:
  std::optional<Ramp> OfOp(const Op& op, int depth) const {
    switch (op.opcode) {
      case Opcode::kConstant: {
        const std::optional<int64_t> value = SmallInteger(op.result());
        return value ? std::optional(Ramp{*value, *value}) : std::nullopt;
      }
      case Opcode::kParameter:
        if (!CountsTrips(loop_, static_cast<int>(op.attrs.Int(Attr::kIndex)))) return std::nullopt;
        return Ramp{0, trips_ - 1};
      case Opcode::kConvert:
        return Of(op.operands[0], depth);
      case Opcode::kSelect:
        return IsNeverNegative(*op.operands[0].op, depth) ? Of(op.operands[2], depth)
                                                          : std::nullopt;
      case Opcode::kAdd:
      case Opcode::kSubtract:
      case Opcode::kMultiply:
        return OfArithmetic(op, depth);
      default:
        return std::nullopt;
    }
  }

  std::optional<Ramp> OfArithmetic(const Op& op, int depth) const {
    const std::optional<Ramp> a = Of(op.operands[0], depth);
    const std::optional<Ramp> b = a ? Of(op.operands[1], depth) : std::nullopt;
    if (!a || !b) return std::nullopt;
    if (op.opcode == Opcode::kAdd) return Ramp{a->first + b->first, a->last + b->last};
    if (op.opcode == Opcode::kSubtract) return Ramp{a->first - b->first, a->last - b->last};
    if (a->first != a->last && b->first != b->last) return std::nullopt;
    return Ramp{a->first * b->first, a->last * b->last};
  }

  // Whether `test` is the check for a negative index, and never holds.
  bool IsNeverNegative(const Op& test, int depth) const {
    if (test.opcode != Opcode::kCompare || SmallInteger(test.operands[1]) != 0 ||
        test.attrs.Enum<Comparison>(Attr::kComparisonDirection) != Comparison::kLt) {
      return false;
    }
    const std::optional<Ramp> index = Of(test.operands[0], depth);
    return index && index->least() >= 0;
  }

  const Op& loop_;
  const int64_t trips_;
};

bool CoversArray(const Op& update, const RampFinder& ramps, int64_t trips) {
  Dims dims = update.shape().dims;
  const Dims& window = update.operands[1].dims();
  const auto axis = std::ranges::mismatch(dims, window).in1 - dims.begin();
  if (axis == std::ssize(dims)) return false;
  const int64_t size = std::exchange(dims[axis], window[axis]);
  const std::optional<Ramp> start = ramps.Of(update.operands[2 + axis]);
  return dims == window && size % trips == 0 && size / trips == window[axis] && start &&
         start->least() == 0 && start->first + start->last == size - window[axis];
}

}  // namespace

bool CountsTrips(const Op& loop, int state) {
  const Graph& body = *loop.regions[1];
  const Op& next = *body.results[state].op;
  return SmallInteger(loop.operands[state]) == 0 && next.opcode == Opcode::kAdd &&
         next.operands[0] == body.parameters[state] && SmallInteger(next.operands[1]) == 1 &&
         next.shape().rank() == 0 && BitWidth(next.shape().type) >= 32;
}

std::vector<int> StacksOf(const Op& loop, int64_t trips) {
  const Graph& condition = *loop.regions[0];
  const Graph& body = *loop.regions[1];
  const std::vector<int> condition_uses = CountUses(condition);
  const std::vector<int> uses = CountUses(body);
  std::vector<int> stacks;
  for (int i = 0; trips > 0 && i < loop.result_count(); ++i) {
    const Op& update = *body.results[i].op;
    if (update.opcode == Opcode::kDynamicUpdateSlice && update.operands[0] == body.parameters[i] &&
        uses[body.parameters[i].id()] == 1 && uses[body.results[i].id()] == 1 &&
        condition_uses[condition.parameters[i].id()] == 0 &&
        CoversArray(update, RampFinder(loop, trips), trips)) {
      stacks.push_back(i);
    }
  }
  return stacks;
}

}  // namespace tenon
