#include "core/ir/reducer.h"

#include <cmath>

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

}  // namespace

std::optional<Opcode> SimpleReducer(const Graph& region) {
  if (region.parameters.size() != 2 || region.results.size() != 1) return std::nullopt;
  const Op& op = *region.results[0].op;
  const Values swapped = {region.parameters[1], region.parameters[0]};
  if (op.operands != region.parameters && op.operands != swapped) return std::nullopt;
  return op.Is(kHasIdentity) ? std::optional(op.opcode) : std::nullopt;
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

}  // namespace tenon
