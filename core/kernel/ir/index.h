// Array indices as sums of multiples of atoms with known ranges. Keeping them symbolic turns views
// into plain strides, and shows which accesses are contiguous.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "core/ir/shape.h"
#include "core/kernel/ir/code.h"

namespace tenon {

struct Index {
  struct Term {
    int atom;
    int64_t factor;
    auto operator<=>(const Term&) const = default;
  };

  Index(int64_t value = 0) : constant(value) {}  // NOLINT(google-explicit-constructor)

  int64_t constant;
  SmallVector<Term> terms;  // By atom, so those of outer loops come first. No factor is zero.

  auto operator<=>(const Index&) const = default;
};

Index operator+(const Index& a, const Index& b);
Index operator*(Index a, int64_t factor);
inline Index operator-(const Index& a, const Index& b) { return a + b * -1; }

using Indices = std::vector<Index>;

// Both ends are included.
struct Range {
  int64_t low;
  int64_t high;
};

// Where the lanes of an index lie: at base + lane * stride, or else at base + offsets[lane].
struct Address {
  Reg base;
  int lanes = 1;
  int64_t stride = 0;
  Reg offsets = {};
};

// Owns the atoms of one function's indices.
class IndexMath {
 public:
  explicit IndexMath(Code& code) : code_(code) {}

  // An integer register, scalar or vector, that is known to lie in `range`.
  Index Variable(Reg value, Range range);
  // 0, 1... lanes - 1.
  Index Lane(int lanes);

  Range RangeOf(const Index& index) const;
  int LanesOf(const Index& index) const;

  // How far each lane of `index` lies from its scalar part, if those are constants. Otherwise
  // empty.
  Dims LaneOffsets(const Index& index) const;

  // By how much `index` changes at most steps of `variable`, which is a plain Variable.
  int64_t Slope(const Index& index, const Index& variable) const;

  // The quotient rounded down, and the remainder.
  std::pair<Index, Index> DivMod(const Index& index, int64_t divisor);
  Index Clamp(const Index& index, Range range);
  // Clamps an integer of any type to [0, high].
  Index ClampRegister(Reg value, int64_t high);

  // Between row-major positions and the indices of each axis.
  Index Flatten(std::span<const Index> indices, std::span<const int64_t> dims) const;
  Indices Unflatten(Index position, std::span<const int64_t> dims);

  // An I64 scalar, or a vector that is I32 where that suffices.
  Reg ToReg(const Index& index);
  // The same, except that on a GPU a scalar is also I32 where that suffices.
  Reg ToNarrowReg(const Index& index);
  Address ToAddress(const Index& index);
  Reg IsWithin(const Index& index, Range range);

 private:
  enum class Kind : uint8_t { kVariable, kLane, kQuotient, kRemainder };
  struct Atom {
    Kind kind;
    Range range;
    int lanes;
    Reg reg = {};
    // What was divided or clamped. A quotient is directly followed by its remainder.
    Index source = {};
    int64_t divisor = 1;
  };

  Index AddAtom(Atom atom);
  std::pair<Index, Index> SplitMultiples(const Index& index, int64_t divisor) const;
  std::pair<Index, Index> DivisionAtoms(const Index& dividend, int64_t divisor);
  Index Recombine(Index index) const;
  std::optional<int64_t> ValueInLane(const Index& index, int lane) const;
  Reg AtomReg(int atom);
  Reg Sum(const Index& index, ElementType type);

  Code& code_;
  std::vector<Atom> atoms_;
  std::map<std::tuple<int32_t, int64_t, int64_t>, Index> variables_;
  std::map<int, Index> lanes_;
  std::map<std::pair<Index, int64_t>, std::pair<Index, Index>> divisions_;
};

}  // namespace tenon
