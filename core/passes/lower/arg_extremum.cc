#include "core/passes/lower/arg_extremum.h"

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

// Smaller arrays do not repay a second kernel.
constexpr int64_t kMinElements = 16384;

bool IsComparison(Value test, Comparison direction, Value a, Value b) {
  const Op& op = *test.op;
  return op.opcode == Opcode::kCompare && !op.attrs.Bool(Attr::kTotalOrder) &&
         op.attrs.Enum<Comparison>(Attr::kComparisonDirection) == direction &&
         op.operands == Values{a, b};
}

// The condition by which the reducer keeps its first pair's member number `i`.
Value ConditionOf(const Graph& reducer, int i) {
  const Op& op = *reducer.results[i].op;
  const bool picks = op.opcode == Opcode::kSelect && op.operands[1] == reducer.parameters[i] &&
                     op.operands[2] == reducer.parameters[2 + i];
  return picks ? op.operands[0] : Value{};
}

// Maximum or minimum, if the reducer keeps the first pair where its value is further that way or is
// NaN, and the lesser position among equals.
std::optional<Opcode> ExtremumOf(const Graph& reducer) {
  const Values& p = reducer.parameters;
  Value wins = ConditionOf(reducer, 0);
  const Value keeps = ConditionOf(reducer, 1);
  if (!wins || !keeps || keeps.op->opcode != Opcode::kOr || keeps.op->operands[0] != wins) {
    return std::nullopt;
  }
  const Op& tie = *keeps.op->operands[1].op;
  if (tie.opcode != Opcode::kAnd || !IsComparison(tie.operands[0], Comparison::kEq, p[0], p[2]) ||
      !IsComparison(tie.operands[1], Comparison::kLt, p[1], p[3])) {
    return std::nullopt;
  }
  if (wins.op->opcode == Opcode::kOr &&
      IsComparison(wins.op->operands[1], Comparison::kNe, p[0], p[0])) {
    wins = wins.op->operands[0];
  } else if (IsFloat(p[0].type())) {
    return std::nullopt;
  }
  if (IsComparison(wins, Comparison::kGt, p[0], p[2])) return Opcode::kMaximum;
  if (IsComparison(wins, Comparison::kLt, p[0], p[2])) return Opcode::kMinimum;
  return std::nullopt;
}

}  // namespace

std::optional<Tensors> FindExtremumFirst(const Op& reduce, const Tensors& operands) {
  const Dims& axes = reduce.attrs.Ints(Attr::kDimensions);
  const Tensor x = operands[0];
  if (reduce.result_count() != 2 || axes.size() != 1 || x.shape().elements() < kMinElements ||
      x.dims()[axes[0]] > INT32_MAX) {
    return std::nullopt;
  }
  const Op& positions = *operands[1].op;
  const Literal* initial = ConstantOf(operands[2]);
  const Literal* first = SplatOf(operands[3]);
  const std::optional<Opcode> extremum = ExtremumOf(*reduce.regions[0]);
  const ElementType type = operands[1].type();
  if (!extremum || positions.opcode != Opcode::kIota ||
      positions.attrs.Int(Attr::kIotaDimension) != axes[0] || !IsInteger(type) ||
      BitWidth(type) < 32 || first == nullptr || first->DoubleAt(0) != 0 || initial == nullptr ||
      *initial != IdentityOf(*extremum, x.type())) {
    return std::nullopt;
  }
  const Tensor terms = Widened(x);
  const Tensor best =
      Broadcast(Reduce(terms, *extremum, axes), x.dims(), OtherAxes(x.rank(), axes));
  const Tensor place = Iota(*x.builder, {ElementType::kI32, x.dims()}, axes[0]);
  const Tensor candidates =
      Select(Eq(terms, best) | Ne(terms, terms), place, SplatLike(place, INT32_MAX));
  // The value, which is seldom used, keeps the sign that the reducer gives a zero.
  return Tensors{Emit(Opcode::kReduce, operands, reduce.attrs, reduce.regions)[0],
                 Convert(Reduce(candidates, Opcode::kMinimum, axes), type)};
}

}  // namespace tenon
