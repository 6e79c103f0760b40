#include "core/ir/reducer.h"

#include <algorithm>
#include <cmath>

#include "core/ir/rewrite.h"

namespace tenon {
namespace {

uint64_t LowBits(int count) { return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

Literal Extreme(ElementType type, bool highest) {
  const Shape scalar{type, {}};
  const int width = BitWidth(type);
  if (IsSigned(type)) {
    return Literal::SplatBits(scalar, highest ? LowBits(width - 1) : uint64_t{1} << (width - 1));
  }
  if (!IsFloat(type) && !IsComplex(type)) {
    return Literal::SplatBits(scalar, highest ? LowBits(width) : 0);
  }
  if (IsComplex(type) || FormatOf(type).specials == FloatFormat::Specials::kIeee) {
    return Literal::Splat(scalar, highest ? kInfinity : -kInfinity);
  }
  // The types without infinities have at most 256 values.
  const double sign = highest ? 1 : -1;
  double best = -kInfinity;
  for (uint64_t bits = 0; bits <= LowBits(width); ++bits) {
    best = std::fmax(best, sign * DecodeFloat(type, bits));
  }
  return Literal::Splat(scalar, sign * best);
}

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

}  // namespace

std::optional<Opcode> SimpleReducer(const Graph& region) {
  if (region.parameters.size() != 2 || region.results.size() != 1) return std::nullopt;
  const Op& op = *region.results[0].op;
  const Values swapped = {region.parameters[1], region.parameters[0]};
  if (op.operands != region.parameters && op.operands != swapped) return std::nullopt;
  return op.Is(kHasIdentity) ? std::optional(op.opcode) : std::nullopt;
}

bool HasElaborateRegions(const Op& op) {
  // A fusion of scores is final, since its schedule relies on the form that was checked.
  if (op.opcode == Opcode::kFusion) return false;
  return !std::ranges::all_of(op.regions, [&](const Region& region) {
    return op.kind() == OpKind::kCompute && SimpleReducer(*region).has_value();
  });
}

Literal IdentityOf(Opcode opcode, ElementType type) {
  switch (opcode) {
    case Opcode::kMultiply:
      return Literal::Splat({type, {}}, 1);
    case Opcode::kMaximum:
      return Extreme(type, /*highest=*/false);
    case Opcode::kMinimum:
      return Extreme(type, /*highest=*/true);
    case Opcode::kAnd:
      return Literal::SplatBits({type, {}}, LowBits(BitWidth(type)));
    default:
      return Literal::Splat({type, {}}, opcode == Opcode::kAdd && IsFloat(type) ? -0.0 : 0.0);
  }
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
