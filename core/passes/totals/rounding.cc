#include "core/passes/totals/rounding.h"

#include <algorithm>
#include <cmath>

#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

bool IsInexact(ElementType type) { return IsFloat(ComponentType(type)); }

bool OnlyPicks(const Op& op) {
  using enum Opcode;
  constexpr Opcode kPickers[] = {kAbs,     kClamp,   kComplex, kConvert, kImag,
                                 kMaximum, kMinimum, kNegate,  kReal,    kSelect};
  return op.kind() == OpKind::kSource || op.kind() == OpKind::kMovement ||
         std::ranges::count(kPickers, op.opcode) > 0;
}

// A scatter's function may ignore either the element or the update.
bool ReadsBothSides(const Graph& reducer) {
  const std::vector<int> uses = CountUses(reducer);
  const auto is_used = [&](Value parameter) { return uses[parameter.id()] > 0; };
  const std::span<const Value> parameters = reducer.parameters;
  return std::ranges::any_of(parameters.first(reducer.results.size()), is_used) &&
         std::ranges::any_of(parameters.last(reducer.results.size()), is_used);
}

int64_t NextPrime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return NextPrime(number + 1);
  }
  return number;
}

}  // namespace

int64_t ScatteredBlockSize(int64_t terms) {
  return NextPrime(static_cast<int64_t>(std::sqrt(terms)));
}

bool RoundsTotals(const Graph& reducer) {
  std::vector<bool> rounded(reducer.ops.size());
  const auto is_rounded = [&](Value x) { return IsInexact(x.type()) && rounded[x.op->id]; };
  for (const auto& op : reducer.ops) {
    rounded[op->id] = !OnlyPicks(*op) || std::ranges::any_of(op->operands, is_rounded);
  }
  return std::ranges::any_of(reducer.results, is_rounded) && ReadsBothSides(reducer);
}

bool IsInexactProduct(const Graph& reducer) {
  return SimpleReducer(reducer) == Opcode::kMultiply && IsInexact(reducer.results[0].type());
}

bool IsSumOf(ElementType type, const Graph& reducer) {
  const Op& last = *reducer.results[0].op;
  const bool subtracts = last.opcode == Opcode::kSubtract && last.operands == reducer.parameters;
  return (subtracts || SimpleReducer(reducer) == Opcode::kAdd) && last.shape().type == type;
}

}  // namespace tenon
