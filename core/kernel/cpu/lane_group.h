// Small matrices with one in each lane of a vector, and the steps that their algorithms share.
#pragma once

#include <functional>

#include "core/ir/ops/factorization.h"
#include "core/kernel/cpu/nest.h"

namespace tenon::cpu {

// One matrix for each lane, in scratch.
class LaneMatrix {
 public:
  LaneMatrix(Emitter& emitter, ElementType type, int lanes, int64_t rows, int64_t columns)
      : emitter_(emitter),
        type_(type),
        lanes_(lanes),
        columns_(columns),
        memory_(emitter.Scratch(type, rows * columns * lanes)) {}

  Reg operator()(const Index& row, const Index& column) const {
    return emitter_.LoadInOrder(memory_, type_, Position(row, column));
  }
  void Set(const Index& row, const Index& column, Reg value) const {
    emitter_.Store(memory_, type_, Position(row, column), value);
  }

 private:
  Index Position(const Index& row, const Index& column) const {
    return (row * columns_ + column) * lanes_ + emitter_.math.Lane(lanes_);
  }

  Emitter& emitter_;
  const ElementType type_;
  const int lanes_;
  const int64_t columns_;
  const Memory memory_;
};

// The matrices of one vector's lanes, which `batch` holds.
class LaneGroup {
 public:
  LaneGroup(Nest& nest, Index batch, int lanes, bool transposes = false);

 protected:
  using Body = std::function<void(const Index&)>;
  using Element = std::function<Reg(const Index&)>;

  // A power of two near `magnitude`. Both it and its reciprocal are normal numbers.
  static Reg ScaleFor(Reg magnitude);

  LaneMatrix Matrix(int64_t rows, int64_t columns) const {
    return {emitter_, type_, lanes_, rows, columns};
  }
  Reg Number(double value) const { return code_.Number(type_, value); }
  Reg AsNumber(const Index& index) const;

  void For(const Index& begin, const Index& end, const Body& body) const;
  void ForEachElement(const std::function<void(const Index&, const Index&)>& body) const;
  // Applies `step` to a total, from 0, and each index. `combine` joins totals.
  Reg Fold(const Index& begin, int64_t end, const std::function<Reg(Reg, const Index&)>& step,
           Reg (*combine)(Reg, Reg)) const;
  Reg Dot(const Index& begin, int64_t end, const Element& a, const Element& b) const;

  Reg Operand(int operand, const Indices& indices) const;
  void Load(int operand, const LaneMatrix& matrix) const;
  // Stores a result, given its elements in their flat order.
  void Store(int result, const Element& element) const;
  void Store(int result, const LaneMatrix& matrix) const;

  // Clears a column below the row `top` by I - tau v v', and returns tau. v is 1 in that row, and
  // takes the place of the zeros. Signs are LAPACK's, and a column that is clear is left alone.
  Reg FindReflector(const Index& top, const Index& column) const;

  Nest& nest_;
  Emitter& emitter_;
  Code& code_;
  const TenonClaim claim_;
  const ElementType type_;
  const Index batch_;
  const int lanes_;
  const int64_t rows_;
  const int64_t columns_;
  const int64_t steps_;
  const bool unrolls_;
  const LaneMatrix a_;
};

// The eigenvalues or singular values of a group.
void EmitSpectra(Nest& nest, const Index& batch, int lanes);

}  // namespace tenon::cpu
