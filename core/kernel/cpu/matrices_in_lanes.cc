// Factorisations and solves of small matrices. Each lane of a vector belongs to a matrix of its
// own, so the plain algorithms of the textbooks need no shuffles, and all lanes take the same
// steps.
#include <algorithm>
#include <bit>

#include "core/kernel/cpu/lane_group.h"
#include "core/kernel/cpu/linear_algebra.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/kernel/math/float_ops.h"

namespace tenon::cpu {
namespace {

using math::Abs;
using math::AnyLane;
using math::Negate;

class Factors : LaneGroup {
 public:
  using LaneGroup::LaneGroup;

  void Emit() const {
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

  void EmitQr() const {
    const LaneMatrix taus = Matrix(steps_, 1);
    Load(0, a_);
    For(0, steps_, [&](const Index& k) {
      const Reg tau = FindReflector(k, k);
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
};

}  // namespace

int64_t EmitMatricesInLanes(Nest& nest) {
  const TenonClaim claim = MatrixClaimOf(*nest.hero);
  const bool iterates = claim.op == TENON_CLAIM_EIGH || claim.op == TENON_CLAIM_SVD;
  // A second register hides the latency of an iteration's roots and quotients.
  const int native = nest.emitter.LanesFor(nest.hero->shape().type);
  const int64_t wanted = iterates && claim.batch >= 8 * native ? 2 * native : native;
  const auto lanes = static_cast<int>(std::bit_floor<uint64_t>(std::min(wanted, claim.batch)));
  return ForEachIndex(nest.emitter, {claim.batch}, {0, 1, lanes},
                      {.max_tasks = nest.max_tasks, .may_repeat = true},
                      [&](const Indices& batch, int used) {
                        if (iterates) return EmitSpectra(nest, batch[0], used);
                        Factors(nest, batch[0], used).Emit();
                      });
}

}  // namespace tenon::cpu
