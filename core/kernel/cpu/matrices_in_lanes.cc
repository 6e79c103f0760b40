// Factorisations and solves of small matrices. Each lane of a vector belongs to a matrix of its
// own, so the plain algorithms of the textbooks need no shuffles, and all lanes take the same
// steps.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/ir/ops/factorization.h"
#include "core/kernel/cpu/linear_algebra.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/kernel/math/float_ops.h"

namespace tenon::cpu {
namespace {

// So few multiplications take no loops, which lets the matrices stay in registers.
constexpr int64_t kMaxUnrolledVolume = 64;
// A longer sum or maximum takes several totals, to hide the latency of each step.
constexpr int64_t kMaxChainedTerms = 24;
constexpr int kChains = 4;

using math::Abs;
using math::AnyLane;
using math::BitsOf;
using math::Negate;

// A power of two near `magnitude`. Both it and its reciprocal are normal numbers.
Reg ScaleFor(Reg magnitude) {
  const double limit = std::ldexp(1, FormatOf(magnitude.type).bias - 1);
  const Reg power = Bitcast(BitsOf(magnitude) & BitsOf(magnitude, kInfinity), magnitude.type);
  return Min(Max(power, 1 / limit), limit);
}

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
class Group {
 public:
  Group(Nest& nest, Index batch, int lanes)
      : nest_(nest),
        emitter_(nest.emitter),
        code_(emitter_.code),
        claim_(MatrixClaimOf(*nest.hero)),
        type_(nest.hero->shape().type),
        batch_(std::move(batch)),
        lanes_(lanes),
        rows_(claim_.rows),
        columns_(claim_.columns),
        steps_(StepsOf(claim_)),
        unrolls_(rows_ * columns_ * steps_ <= kMaxUnrolledVolume),
        a_(Matrix(rows_, columns_)) {}

  void Emit() {
    switch (claim_.op) {
      case TENON_CLAIM_LU:
        return EmitLu();
      case TENON_CLAIM_QR:
        return EmitQr();
      case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
        return EmitHouseholderProduct();
      case TENON_CLAIM_CHOLESKY:
        return EmitCholesky();
      default:
        return EmitSolve();
    }
  }

 private:
  using Body = std::function<void(const Index&)>;
  using Element = std::function<Reg(const Index&)>;

  LaneMatrix Matrix(int64_t rows, int64_t columns) const {
    return {emitter_, type_, lanes_, rows, columns};
  }
  Reg Number(double value) const { return code_.Number(type_, value); }
  Reg AsNumber(const Index& index) const { return Cast(emitter_.math.ToReg(index), type_); }

  void For(const Index& begin, const Index& end, const Body& body) const {
    if (!unrolls_) return emitter_.For(begin, end, body);
    for (int64_t i = begin.constant; i < end.constant; ++i) body(i);
  }

  // Applies `step` to a total, from 0, and each index. `combine` joins totals.
  Reg Fold(const Index& begin, int64_t end, const std::function<Reg(Reg, const Index&)>& step,
           Reg (*combine)(Reg, Reg)) const {
    const int chains = end > kMaxChainedTerms && !unrolls_ ? kChains : 1;
    const Totals totals(Regs(chains, Number(0)), lanes_);
    const auto take = [&](const Index& first, int count) {
      Regs next = totals.Get();
      for (int i = 0; i < count; ++i) next[i] = step(next[i], first + i);
      totals.Set(next);
    };
    Index rest = begin;
    if (chains > 1) {
      const Index blocks = emitter_.math.DivMod(end - begin, chains).first;
      For(0, blocks, [&](const Index& block) { take(begin + block * chains, chains); });
      rest = begin + blocks * chains;
    }
    For(rest, end, [&](const Index& i) { take(i, 1); });
    const Regs parts = totals.Get();
    return chains == 1 ? parts[0]
                       : combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
  }

  Reg Dot(const Index& begin, int64_t end, const Element& a, const Element& b) const {
    return Fold(
        begin, end,
        [&](Reg total, const Index& i) { return MultiplyAdd(a(i), b(i), total); }, operator+);
  }

  Reg Operand(int operand, const Indices& indices) const {
    return nest_.evaluator.At(nest_.hero->operands[operand], Join({batch_}, indices));
  }

  void ForEachElement(const std::function<void(const Index&, const Index&)>& body) const {
    For(0, rows_, [&](const Index& i) { For(0, columns_, [&](const Index& j) { body(i, j); }); });
  }

  void Load(int operand, const LaneMatrix& matrix) const {
    ForEachElement(
        [&](const Index& i, const Index& j) { matrix.Set(i, j, Operand(operand, {i, j})); });
  }

  // Stores a result, given its elements in their flat order.
  void Store(int result, const Element& element) const {
    const Shape& shape = nest_.hero->shapes[result];
    const int64_t count = shape.elements() / claim_.batch;
    const auto store = [&](const Index& position, Reg value) {
      emitter_.Store(nest_.results[result], shape.type, position, Cast(value, shape.type));
    };
    if (count < 2 * lanes_ || lanes_ == 1 || result > 0) {
      return For(0, count, [&](const Index& i) { store(batch_ * count + i, element(i)); });
    }
    const Index lane = emitter_.math.Lane(lanes_);
    For(0, CeilDiv(count, lanes_), [&](const Index& step) {
      const Index first = emitter_.math.Clamp(step * lanes_, {0, count - lanes_});
      Regs square;
      for (int i = 0; i < lanes_; ++i) square.push_back(code_.Widen(element(first + i), lanes_));
      square = TransposeSquare(square);
      for (int i = 0; i < lanes_; ++i) store((batch_ - lane + i) * count + first + lane, square[i]);
    });
  }

  void Store(int result, const LaneMatrix& matrix) const {
    Store(result, [&](const Index& i) { return matrix(0, i); });
  }

  // Adds `factor` times row `from` to row `to`, in these columns.
  void AddRow(const Index& to, Reg factor, const Index& from, const Index& begin) const {
    For(begin, columns_,
        [&](const Index& j) { a_.Set(to, j, MultiplyAdd(factor, a_(from, j), a_(to, j))); });
  }

  // The first row from k on that has the largest magnitude in column k.
  Reg FindPivot(const Index& k) const {
    const Totals best({Abs(a_(k, k)), AsNumber(k)}, lanes_);
    For(k + 1, rows_, [&](const Index& i) {
      const Reg size = Abs(a_(i, k));
      const Regs so_far = best.Get();
      best.Set({Max(size, so_far[0]), Select(Gt(size, so_far[0]), AsNumber(i), so_far[1])});
    });
    return best.Get()[1];
  }

  void SwapWithPivot(const Index& k, Reg pivot, const LaneMatrix& permutation) const {
    const auto unless_none = [&](Reg mask, const std::function<void()>& body) {
      unrolls_ ? body() : code_.If(AnyLane(mask), body);
    };
    unless_none(Ne(pivot, AsNumber(k)), [&] {
      For(k + 1, rows_, [&](const Index& i) {
        const Reg is_pivot = Eq(pivot, AsNumber(i));
        const Reg mask = MaskOf(is_pivot, pivot);
        const auto swap = [&](const LaneMatrix& matrix, const Index& j) {
          const Reg upper = matrix(k, j);
          const Reg lower = matrix(i, j);
          matrix.Set(k, j, Blend(mask, lower, upper));
          matrix.Set(i, j, Blend(mask, upper, lower));
        };
        unless_none(is_pivot, [&] {
          For(0, columns_, [&](const Index& j) { swap(a_, j); });
          swap(permutation, 0);
        });
      });
    });
  }

  // Row numbers are held as floats, which have as many lanes to a register.
  void EmitLu() const {
    const LaneMatrix pivots = Matrix(steps_, 1);
    const LaneMatrix permutation = Matrix(rows_, 1);
    Load(0, a_);
    For(0, rows_, [&](const Index& i) { permutation.Set(i, 0, AsNumber(i)); });
    For(0, steps_, [&](const Index& k) {
      const Reg pivot = FindPivot(k);
      pivots.Set(k, 0, pivot);
      SwapWithPivot(k, pivot, permutation);
      const Reg head = a_(k, k);
      const Reg divisor = Select(Eq(head, 0), Number(1), head);
      For(k + 1, rows_, [&](const Index& i) {
        const Reg factor = a_(i, k) / divisor;
        a_.Set(i, k, factor);
        AddRow(i, Negate(factor), k, k + 1);
      });
    });
    Store(0, a_);
    Store(1, pivots);
    Store(2, permutation);
  }

  // Works on the upper factor, which lies transposed if the lower one is wanted.
  void EmitCholesky() const {
    const bool lower = (claim_.flags & TENON_CLAIM_LOWER) != 0;
    const auto u = [&](const Index& i, const Index& j) { return lower ? a_(j, i) : a_(i, j); };
    const auto set = [&](const Index& i, const Index& j, Reg value) {
      lower ? a_.Set(j, i, value) : a_.Set(i, j, value);
    };
    For(0, rows_, [&](const Index& i) {
      For(0, i, [&](const Index& j) { set(i, j, Number(0)); });
      For(i, rows_,
          [&](const Index& j) { set(i, j, Operand(0, lower ? Indices{j, i} : Indices{i, j})); });
    });
    For(0, rows_, [&](const Index& k) {
      const Reg root = Sqrt(u(k, k));
      set(k, k, root);
      For(k + 1, rows_, [&](const Index& j) {
        const Reg factor = u(k, j) / root;
        set(k, j, factor);
        For(k + 1, j + 1,
            [&](const Index& i) { set(i, j, MultiplyAdd(Negate(factor), u(k, i), u(i, j))); });
      });
    });
    // A pivot that is not positive spoils all later ones.
    const Reg succeeded = Gt(a_(rows_ - 1, rows_ - 1), 0);
    Store(0, [&](const Index& i) { return Select(succeeded, a_(0, i), Number(kNan)); });
  }

  void EmitSolve() const {
    const TriangularSystem system(claim_);
    const auto x = [&](const Index& i, const Index& j) {
      const Indices at = system.InSides(i, j);
      return a_(at[0], at[1]);
    };
    const auto set = [&](const Index& i, const Index& j, Reg value) {
      const Indices at = system.InSides(i, j);
      a_.Set(at[0], at[1], value);
    };
    Load(1, a_);
    For(0, steps_, [&](const Index& k) {
      if (!system.has_unit_diagonal()) {
        const Reg divisor = Operand(0, system.InTriangle(k, k));
        For(0, system.sides(), [&](const Index& j) { set(k, j, x(k, j) / divisor); });
      }
      For(k + 1, steps_, [&](const Index& i) {
        const Reg factor = Negate(Operand(0, system.InTriangle(i, k)));
        For(0, system.sides(),
            [&](const Index& j) { set(i, j, MultiplyAdd(factor, x(k, j), x(i, j))); });
      });
    });
    Store(0, a_);
  }

  // Multiplies the columns after k by I - tau v v', where v is 0 above row k, 1 in it, and column k
  // below it.
  void Reflect(const Index& k, Reg tau) const {
    const auto v = [&](const Index& i) { return a_(i, k); };
    For(k + 1, columns_, [&](const Index& j) {
      const auto column = [&](const Index& i) { return a_(i, j); };
      const Reg weight = Negate(tau * (column(k) + Dot(k + 1, rows_, v, column)));
      a_.Set(k, j, column(k) + weight);
      For(k + 1, rows_,
          [&](const Index& i) { a_.Set(i, j, MultiplyAdd(weight, v(i), column(i))); });
    });
  }

  // Puts v below the diagonal of column k, and returns tau. Signs are LAPACK's, and a column that
  // is clear already is left alone.
  Reg FindReflector(const Index& k) const {
    const Reg largest_below =
        Fold(k + 1, rows_, [&](Reg most, const Index& i) { return Max(Abs(a_(i, k)), most); }, Max);
    const Reg diagonal = a_(k, k);
    const Reg scale = ScaleFor(Max(Abs(diagonal), largest_below));
    const Reg shrink = 1 / scale;
    const auto add_square = [&](Reg total, const Index& i) {
      const Reg x = a_(i, k) * shrink;
      return MultiplyAdd(x, x, total);
    };
    const Reg tail = Fold(k + 1, rows_, add_square, operator+);
    const Reg head = diagonal * shrink;
    const Reg beta =
        math::FlipSign(Negate(Sqrt(MultiplyAdd(head, head, tail))), math::SignBit(head));
    // The squares may have underflowed, and the maximum passes over a NaN.
    const Reg reflects = Ne(largest_below + tail, 0);
    const Reg factor = Select(reflects, 1 / (head - beta), Number(0));
    For(k + 1, rows_, [&](const Index& i) { a_.Set(i, k, a_(i, k) * shrink * factor); });
    a_.Set(k, k, Select(reflects, beta * scale, diagonal));
    return Select(reflects, (beta - head) / beta, Number(0));
  }

  void EmitQr() const {
    const LaneMatrix taus = Matrix(steps_, 1);
    Load(0, a_);
    For(0, steps_, [&](const Index& k) {
      const Reg tau = FindReflector(k);
      taus.Set(k, 0, tau);
      Reflect(k, tau);
    });
    Store(0, a_);
    Store(1, taus);
  }

  // From the last reflector back, each makes way for a column of the product.
  void EmitHouseholderProduct() const {
    const int64_t count = claim_.reflectors;
    Load(0, a_);
    For(count, columns_, [&](const Index& j) {
      For(0, rows_, [&](const Index& i) { a_.Set(i, j, Number(0)); });
      a_.Set(j, j, Number(1));
    });
    For(0, count, [&](const Index& trip) {
      const Index k = count - 1 - trip;
      const Reg tau = Operand(1, {k});
      Reflect(k, tau);
      For(0, k, [&](const Index& i) { a_.Set(i, k, Number(0)); });
      a_.Set(k, k, 1 - tau);
      For(k + 1, rows_, [&](const Index& i) { a_.Set(i, k, Negate(tau) * a_(i, k)); });
    });
    Store(0, a_);
  }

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
  const LaneMatrix a_;  // It becomes the first result.
};

}  // namespace

int64_t EmitMatricesInLanes(Nest& nest) {
  const Shape& shape = nest.hero->shape();
  const int lanes = static_cast<int>(std::bit_floor<uint64_t>(
      std::min<int64_t>(nest.emitter.LanesFor(shape.type), shape.dims[0])));
  return ForEachIndex(nest.emitter, {shape.dims[0]}, {0, 1, lanes},
                      {.max_tasks = nest.max_tasks, .may_repeat = true},
                      [&](const Indices& batch, int used) { Group(nest, batch[0], used).Emit(); });
}

}  // namespace tenon::cpu
