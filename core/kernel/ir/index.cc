#include "core/kernel/ir/index.h"

#include <algorithm>
#include <numeric>

#include "core/kernel/ir/reg_ops.h"

namespace tenon {
namespace {

bool FitsI32(Range range) { return range.low >= INT32_MIN && range.high <= INT32_MAX; }

Index Single(int atom, int64_t factor = 1) {
  Index index;
  index.terms = {{atom, factor}};
  return index;
}

}  // namespace

Index operator+(const Index& a, const Index& b) {
  Index sum(a.constant + b.constant);
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto next = b.terms.begin();
  for (Index::Term term : a.terms) {
    while (next != b.terms.end() && next->atom < term.atom) sum.terms.push_back(*next++);
    if (next != b.terms.end() && next->atom == term.atom) term.factor += (next++)->factor;
    if (term.factor != 0) sum.terms.push_back(term);
  }
  sum.terms.insert(sum.terms.end(), next, b.terms.end());
  return sum;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return {};
  a.constant *= factor;
  for (Index::Term& term : a.terms) term.factor *= factor;
  return a;
}

Index IndexMath::AddAtom(Atom atom) {
  atoms_.push_back(std::move(atom));
  return Single(static_cast<int>(atoms_.size()) - 1);
}

Index IndexMath::Variable(Reg value, Range range) {
  if (range.low == range.high) return range.low;
  if (const auto bits = code_.ConstantBits(Cast(value, ElementType::kI64))) {
    return static_cast<int64_t>(*bits);
  }
  auto [entry, is_new] = variables_.try_emplace({value.id, range.low, range.high});
  if (is_new) entry->second = AddAtom({Kind::kVariable, range, value.lanes, value});
  return entry->second;
}

Index IndexMath::Lane(int lanes) {
  auto [entry, is_new] = lanes_.try_emplace(lanes);
  if (is_new && lanes > 1) {
    entry->second =
        AddAtom({Kind::kLane, {0, lanes - 1}, lanes, code_.Ramp(ElementType::kI32, lanes)});
  }
  return entry->second;
}

Range IndexMath::RangeOf(const Index& index) const {
  Range range{index.constant, index.constant};
  for (const auto [atom, factor] : index.terms) {
    const auto [low, high] = atoms_[atom].range;
    range.low += factor * (factor > 0 ? low : high);
    range.high += factor * (factor > 0 ? high : low);
  }
  return range;
}

int IndexMath::LanesOf(const Index& index) const {
  int lanes = 1;
  for (const Index::Term& term : index.terms) lanes = std::max(lanes, atoms_[term.atom].lanes);
  return lanes;
}

std::optional<int64_t> IndexMath::ValueInLane(const Index& index, int lane) const {
  int64_t sum = index.constant;
  for (const auto [atom, factor] : index.terms) {
    const Atom& known = atoms_[atom];
    if (known.kind == Kind::kVariable) return std::nullopt;
    const std::optional<int64_t> source =
        known.kind == Kind::kLane ? lane : ValueInLane(known.source, lane);
    if (!source) return std::nullopt;
    sum += factor *
           (known.kind == Kind::kRemainder ? *source % known.divisor : *source / known.divisor);
  }
  return sum;
}

Dims IndexMath::LaneOffsets(const Index& index) const {
  Index vector;
  for (const Index::Term& term : index.terms) {
    if (atoms_[term.atom].lanes > 1) vector.terms.push_back(term);
  }
  Dims offsets;
  for (int lane = 0; lane < LanesOf(vector); ++lane) {
    const std::optional<int64_t> offset = ValueInLane(vector, lane);
    if (!offset) return {};
    offsets.push_back(*offset);
  }
  return offsets;
}

int64_t IndexMath::Slope(const Index& index, const Index& variable) const {
  int64_t slope = 0;
  for (const auto [atom, factor] : index.terms) {
    const Atom& known = atoms_[atom];
    const int64_t inner = Single(atom) == variable ? 1 : Slope(known.source, variable);
    slope += factor * (known.kind == Kind::kQuotient ? inner / known.divisor : inner);
  }
  return slope;
}

// index = first * divisor + second, where the least value of `second` is in [0, divisor).
std::pair<Index, Index> IndexMath::SplitMultiples(const Index& index, int64_t divisor) const {
  Index quotient;
  Index rest(index.constant);
  for (const auto [atom, factor] : index.terms) {
    if (factor % divisor == 0) {
      quotient.terms.push_back({atom, factor / divisor});
    } else {
      rest.terms.push_back({atom, factor});
    }
  }
  quotient.constant = FloorDiv(RangeOf(rest).low, divisor);
  rest.constant -= quotient.constant * divisor;
  return {std::move(quotient), std::move(rest)};
}

std::pair<Index, Index> IndexMath::DivisionAtoms(const Index& dividend, int64_t divisor) {
  auto [entry, is_new] = divisions_.try_emplace({dividend, divisor});
  if (is_new) {
    const Range quotients = {0, RangeOf(dividend).high / divisor};
    const int lanes = LanesOf(dividend);
    entry->second.first = AddAtom({Kind::kQuotient, quotients, lanes, {}, dividend, divisor});
    entry->second.second =
        AddAtom({Kind::kRemainder, {0, divisor - 1}, lanes, {}, dividend, divisor});
  }
  return entry->second;
}

std::pair<Index, Index> IndexMath::DivMod(const Index& index, int64_t divisor) {
  const auto [quotient, rest] = SplitMultiples(index, divisor);
  if (RangeOf(rest).high < divisor) return {quotient, rest};

  // (8 * i + lane) / 64 is i / 8: terms that stay below a factor of the divisor drop out.
  Dims factors;
  for (const Index::Term& term : rest.terms) factors.push_back(std::abs(term.factor));
  std::ranges::sort(factors, std::greater());
  int64_t common = divisor;
  for (const int64_t factor : factors) {
    common = std::gcd(common, factor);
    if (common == 1) break;
    const auto [coarse, fine] = SplitMultiples(rest, common);
    if (RangeOf(fine).high >= common) continue;
    const auto [more, remainder] = DivMod(coarse, divisor / common);
    return {quotient + more, remainder * common + fine};
  }
  const auto [more, remainder] = DivisionAtoms(rest, divisor);
  return {quotient + more, remainder};
}

Index IndexMath::Clamp(const Index& index, Range range) {
  const Range known = RangeOf(index);
  if (known.low >= range.low && known.high <= range.high) return index;
  Reg value = ToNarrowReg(index);
  if (known.low < range.low) value = Max(value, code_.Int(range.low, value.type));
  if (known.high > range.high) value = Min(value, code_.Int(range.high, value.type));
  const size_t atom_count = atoms_.size();
  Index clamped = Variable(value, {std::clamp(known.low, range.low, range.high),
                                   std::clamp(known.high, range.low, range.high)});
  if (atoms_.size() > atom_count) atoms_.back().source = index;
  return clamped;
}

Index IndexMath::ClampRegister(Reg value, int64_t high) {
  if (IsSigned(value.type)) value = Max(value, 0);
  const int value_bits = BitWidth(value.type) - (IsSigned(value.type) ? 1 : 0);
  if (value_bits < 63) high = std::min(high, (int64_t{1} << value_bits) - 1);
  return Variable(Min(value, code_.Int(high, value.type)), {0, high});
}

// Rewrites x / d * d + x % d as x.
Index IndexMath::Recombine(Index index) const {
  for (size_t i = 0; i + 1 < index.terms.size();) {
    const Index::Term quotient = index.terms[i];
    const Index::Term remainder = index.terms[i + 1];
    const Atom& atom = atoms_[quotient.atom];
    if (atom.kind == Kind::kQuotient && remainder.atom == quotient.atom + 1 &&
        quotient.factor == remainder.factor * atom.divisor) {
      const auto first = index.terms.begin() + static_cast<ptrdiff_t>(i);
      index.terms.erase(first, first + 2);
      index = index + atom.source * remainder.factor;
      i = 0;
    } else {
      ++i;
    }
  }
  return index;
}

Index IndexMath::Flatten(std::span<const Index> indices, std::span<const int64_t> dims) const {
  Index position;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    position = position * dims[axis] + indices[axis];
  }
  return Recombine(std::move(position));
}

Indices IndexMath::Unflatten(Index position, std::span<const int64_t> dims) {
  Indices indices(dims.size());
  const size_t first = std::ranges::find_if(dims, [](int64_t d) { return d > 1; }) - dims.begin();
  if (first == dims.size()) return indices;
  for (size_t axis = dims.size() - 1; axis > first; --axis) {
    std::tie(position, indices[axis]) = DivMod(position, dims[axis]);
  }
  indices[first] = std::move(position);
  return indices;
}

Reg IndexMath::AtomReg(int atom) {
  Atom& known = atoms_[atom];
  const bool is_derived = known.kind == Kind::kQuotient || known.kind == Kind::kRemainder;
  if (is_derived && !(known.reg && code_.IsVisible(known.reg))) {
    const Reg dividend = ToNarrowReg(known.source);
    const Reg bits = Cast(dividend, IntegerType(BitWidth(dividend.type), /*is_signed=*/false));
    const Reg divisor = code_.Int(known.divisor, bits.type);
    known.reg = known.kind == Kind::kQuotient ? bits / divisor : bits % divisor;
  }
  return known.reg;
}

// The constant goes last, where it can become part of an instruction's address.
Reg IndexMath::Sum(const Index& index, ElementType type) {
  Reg sum = code_.Int(0, type);
  for (const bool vectors : {false, true}) {
    for (const auto [atom, factor] : index.terms) {
      if ((atoms_[atom].lanes > 1) != vectors) continue;
      sum = sum + Cast(AtomReg(atom), type) * code_.Int(factor, type);
    }
  }
  return sum + code_.Int(index.constant, type);
}

Reg IndexMath::ToNarrowReg(const Index& index) {
  const bool is_narrow = (LanesOf(index) > 1 || code_.target().is_gpu()) && FitsI32(RangeOf(index));
  return Sum(index, is_narrow ? ElementType::kI32 : ElementType::kI64);
}

Reg IndexMath::ToReg(const Index& index) {
  if (LanesOf(index) > 1) return ToNarrowReg(index);
  return Cast(ToNarrowReg(index - index.constant), ElementType::kI64) + code_.Int(index.constant);
}

Address IndexMath::ToAddress(const Index& index) {
  Index scalar(index.constant);
  Index vector;
  for (const Index::Term& term : index.terms) {
    (atoms_[term.atom].lanes > 1 ? vector : scalar).terms.push_back(term);
  }
  Address address{.base = ToReg(scalar), .lanes = LanesOf(vector)};
  if (vector.terms.size() == 1 && atoms_[vector.terms[0].atom].kind == Kind::kLane) {
    address.stride = vector.terms[0].factor;
  } else if (!vector.terms.empty()) {
    address.offsets = ToReg(vector);
  }
  return address;
}

Reg IndexMath::IsWithin(const Index& index, Range range) {
  const Range known = RangeOf(index);
  Reg within = code_.Int(known.low <= range.high && known.high >= range.low, ElementType::kBool);
  if (known.low < range.low) {
    const Reg value = ToNarrowReg(index);
    within = within & Ge(value, code_.Int(range.low, value.type));
  }
  if (known.high > range.high) {
    const Reg value = ToNarrowReg(index);
    within = within & Le(value, code_.Int(range.high, value.type));
  }
  return within;
}

}  // namespace tenon
