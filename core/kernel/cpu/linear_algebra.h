// What the schedules of factorisations and solves share.
#pragma once

#include "core/ir/ops/factorization.h"
#include "core/kernel/ir/index.h"
#include "core/kernel/math/float_ops.h"

namespace tenon::cpu {

inline Reg MultiplyAdd(Reg a, Reg b, Reg total) {
  return a.code->target().has_fast_fma ? Fma(a, b, total) : total + a * b;
}

// A condition as bits of the width of `like`, and a Select by them. In a loop, a BOOL vector would
// be unpacked at each trip, and its Select become a masked store, which some CPUs do very slowly.
inline Reg MaskOf(Reg condition, Reg like) {
  const Reg bits = math::BitsOf(like);
  return Select(condition, bits.code->Int(-1, bits.type), ConstantLike(bits, 0));
}
inline Reg Blend(Reg mask, Reg if_set, Reg if_clear) {
  const Reg change = (math::BitsOf(if_set) ^ math::BitsOf(if_clear)) & mask;
  return Bitcast(math::BitsOf(if_clear) ^ change, if_clear.type);
}

// Any triangular solve as one of L X = B, where L is lower triangular. X A = B is A' X' = B', and
// an upper triangle read backwards is a lower one.
class TriangularSystem {
 public:
  explicit TriangularSystem(const TenonClaim& claim)
      : claim_(claim),
        transposes_(Has(TENON_CLAIM_TRANSPOSE | TENON_CLAIM_ADJOINT) == is_left()),
        reverses_(Has(TENON_CLAIM_LOWER) == transposes_) {}

  int64_t unknowns() const { return StepsOf(claim_); }
  int64_t sides() const { return is_left() ? claim_.columns : claim_.rows; }
  bool has_unit_diagonal() const { return Has(TENON_CLAIM_UNIT_DIAGONAL); }

  // Where an element of L lies in the first operand, and one of B or X in the second or the result.
  Indices InTriangle(const Index& row, const Index& column) const {
    return transposes_ ? Indices{Place(column), Place(row)} : Indices{Place(row), Place(column)};
  }
  Indices InSides(const Index& row, const Index& side) const {
    return is_left() ? Indices{Place(row), side} : Indices{side, Place(row)};
  }

 private:
  bool Has(int flags) const { return (claim_.flags & flags) != 0; }
  bool is_left() const { return Has(TENON_CLAIM_LEFT_SIDE); }
  Index Place(const Index& unknown) const { return reverses_ ? unknowns() - 1 - unknown : unknown; }

  const TenonClaim claim_;
  const bool transposes_;
  const bool reverses_;
};

}  // namespace tenon::cpu
