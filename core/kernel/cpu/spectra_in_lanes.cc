// Eigenvalues and singular values of small matrices, one in each lane. A lane that has converged
// takes steps that change nothing, so its values do not depend on its neighbours.
#include <cmath>

#include "core/kernel/cpu/lane_group.h"
#include "core/kernel/cpu/linear_algebra.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/math/float_ops.h"

namespace tenon::cpu {
namespace {

using math::Abs;
using math::Negate;

// Convergence takes a few for each eigenvalue, and about ten sweeps for singular values.
constexpr int kMaxIterations = 60;

Reg WithSignOf(Reg magnitude, Reg x) { return math::FlipSign(magnitude, math::SignBit(x)); }

class Spectra : LaneGroup {
 public:
  Spectra(Nest& nest, const Index& batch, int lanes, bool transposes)
      : LaneGroup(nest, batch, lanes, transposes),
        transposes_(transposes),
        epsilon_(std::ldexp(1, -FormatOf(type_).mantissa_bits)),
        least_normal_(std::ldexp(1, 1 - FormatOf(type_).bias)),
        values_(Matrix(columns_, 1)) {}

  void Emit() const {
    const bool is_svd = claim_.op == TENON_CLAIM_SVD;
    const Totals seen({Number(0), Number(0)}, lanes_);
    For(0, rows_, [&](const Index& i) {
      For(0, is_svd ? columns_ : i + 1, [&](const Index& j) {
        const Reg x = Operand(0, transposes_ ? Indices{j, i} : Indices{i, j});
        a_.Set(i, j, x);
        if (!is_svd) a_.Set(j, i, x);
        const Regs so_far = seen.Get();
        seen.Set({Max(Abs(x), so_far[0]), so_far[1] + x * 0});
      });
    });
    // With the largest element as large as sums of squares allow, those of small ones do not
    // vanish.
    const Regs largest_and_nan = seen.Get();
    const Reg scale = ScaleFor(largest_and_nan[0]);
    const double lift = std::ldexp(1, FormatOf(type_).bias / 2 - 12);
    For(0, rows_ * columns_, [&](const Index& i) { a_.Set(0, i, a_(0, i) * (1 / scale) * lift); });
    is_svd ? FindSingularValues() : FindEigenvalues();
    Sort();
    Store(is_svd ? 0 : 1, [&](const Index& i) {
      const Reg value = values_(is_svd ? columns_ - 1 - i : i, 0) * (1 / lift) * scale;
      return Select(Eq(largest_and_nan[1], 0), value, Number(kNan));
    });
  }

 private:
  // Repeats `step` while it says that some lane may need another.
  void Iterate(const std::function<Reg()>& step) const {
    code_.For(code_.Int(0), code_.Int(kMaxIterations), 1,
              [&](Reg) { code_.BreakIf(Not(math::AnyLane(step()))); });
  }

  void Sort() const {
    For(1, columns_, [&](const Index& count) {
      For(0, count, [&](const Index& i) {
        const Reg a = values_(i, 0);
        const Reg b = values_(count, 0);
        values_.Set(i, 0, Min(a, b));
        values_.Set(count, 0, Max(b, a));
      });
    });
  }

  // Leaves the diagonal in `values_`, and the elements below it in `beside`.
  void Tridiagonalize(const LaneMatrix& beside) const {
    const LaneMatrix w = Matrix(rows_, 1);
    For(0, rows_ - 1, [&](const Index& k) {
      const Reg tau = FindReflector(k + 1, k);
      beside.Set(k, 0, a_(k + 1, k));
      a_.Set(k + 1, k, Number(1));
      const auto v = [&](const Index& i) { return a_(i, k); };
      For(k + 1, rows_, [&](const Index& i) {
        w.Set(i, 0, Negate(tau) * Dot(k + 1, rows_, v, [&](const Index& j) { return a_(i, j); }));
      });
      const Reg share = tau * -0.5 * Dot(k + 1, rows_, v, [&](const Index& i) { return w(i, 0); });
      For(k + 1, rows_, [&](const Index& i) { w.Set(i, 0, MultiplyAdd(share, v(i), w(i, 0))); });
      For(k + 1, rows_, [&](const Index& i) {
        const Reg v_i = v(i);
        const Reg w_i = w(i, 0);
        For(k + 1, rows_, [&](const Index& j) {
          a_.Set(i, j, MultiplyAdd(v_i, w(j, 0), MultiplyAdd(w_i, v(j), a_(i, j))));
        });
      });
    });
    beside.Set(rows_ - 1, 0, Number(0));
    For(0, rows_, [&](const Index& i) { values_.Set(i, 0, a_(i, i)); });
  }

  // The last row of the block of the tridiagonal matrix that starts in row `top`.
  Reg EndOfBlock(const Index& top, const LaneMatrix& beside) const {
    const Totals end({Number(static_cast<double>(rows_ - 1))}, lanes_);
    For(0, rows_ - 1 - top, [&](const Index& trip) {
      const Index i = rows_ - 2 - trip;
      const Reg noise = (Abs(values_(i, 0)) + Abs(values_(i + 1, 0))) * (epsilon_ / 4);
      const Reg joins = Gt(Abs(beside(i, 0)), Max(noise, 16 * std::sqrt(least_normal_)));
      end.Set({Select(joins, end.Get()[0], AsNumber(i))});
    });
    return end.Get()[0];
  }

  // One implicit QL step with Wilkinson's shift, whose rotations run from `end` up to `top`.
  void ChaseBulge(const Index& top, Reg end, const LaneMatrix& beside) const {
    const Reg gap = (values_(top + 1, 0) - values_(top, 0)) / (2 * beside(top, 0));
    const Reg shift =
        values_(top, 0) - beside(top, 0) / (gap + WithSignOf(Sqrt(gap * gap + 1), gap));
    // The sine and cosine, the element that the next rotation keeps, what the diagonal has lost,
    // and the element beside it as it was.
    const Totals state({Number(0), Number(1), Number(0), Number(0), Number(0)}, lanes_);
    For(0, rows_ - 1 - top, [&](const Index& trip) {
      const Index i = rows_ - 2 - trip;
      const Regs last = state.Get();
      const Reg starts = Eq(end, AsNumber(i + 1));
      const Reg is_inside = Lt(AsNumber(i), end);
      const Reg element = beside(i, 0);
      const Reg bulge = Select(starts, element, last[0] * element);
      const Reg rest = last[1] * element;
      const Reg kept = Select(starts, values_(i + 1, 0) - shift, last[2]);
      const Reg square = MultiplyAdd(bulge, bulge, kept * kept);
      const Reg length = Sqrt(square);
      const Reg rotates = is_inside & Ge(square, least_normal_);
      const Reg sine = Select(rotates, bulge / length, Number(0));
      const Reg cosine = Select(rotates, kept / length, Number(1));
      const Reg lower = values_(i + 1, 0) - last[3];
      const Reg mixed = MultiplyAdd(values_(i, 0) - lower, sine, 2 * rest * cosine);
      beside.Set(i + 1, 0, Select(starts, Number(0), Select(is_inside, length, last[4])));
      values_.Set(i + 1, 0, lower + sine * mixed);
      state.Set({sine, cosine, MultiplyAdd(cosine, mixed, Negate(rest)), sine * mixed, element});
    });
    const Regs last = state.Get();
    values_.Set(top, 0, values_(top, 0) - last[3]);
    beside.Set(top, 0, last[2]);
  }

  void FindEigenvalues() const {
    const LaneMatrix beside = Matrix(rows_, 1);
    Tridiagonalize(beside);
    For(0, rows_ - 1, [&](const Index& top) {
      Iterate([&] {
        const Reg end = EndOfBlock(top, beside);
        code_.BreakIf(Not(math::AnyLane(Gt(end, AsNumber(top)))));
        ChaseBulge(top, end, beside);
        return code_.Int(1, ElementType::kBool);
      });
    });
  }

  // Makes two columns orthogonal, and returns 1 where they were not.
  Reg Rotate(const Index& first, const Index& second) const {
    const Totals products(Regs(3, Number(0)), lanes_);
    For(0, rows_, [&](const Index& i) {
      const Reg x = a_(i, first);
      const Reg y = a_(i, second);
      const Regs sums = products.Get();
      products.Set(
          {MultiplyAdd(x, x, sums[0]), MultiplyAdd(y, y, sums[1]), MultiplyAdd(x, y, sums[2])});
    });
    const Regs sums = products.Get();
    const double tolerance = epsilon_ * std::sqrt(static_cast<double>(rows_));
    const Reg is_needed = Gt(Abs(sums[2]), tolerance * Sqrt(sums[0]) * Sqrt(sums[1])) &
                          Ge(Min(sums[0], sums[1]), least_normal_);
    const Reg gap = (sums[1] - sums[0]) / (2 * sums[2]);
    // The second form cannot overflow, and is the lesser where the first does.
    const Reg root = Min(Sqrt(gap * gap + 1), Abs(gap) + 1);
    const Reg tangent = Select(is_needed, 1 / (gap + WithSignOf(root, gap)), Number(0));
    const Reg secant = Sqrt(tangent * tangent + 1);
    const Reg sine = tangent / secant;
    // Adding small corrections, with 1 - cosine = sine * half, keeps rounding errors from growing.
    const Reg half = tangent / (secant + 1);
    For(0, rows_, [&](const Index& i) {
      const Reg x = a_(i, first);
      const Reg y = a_(i, second);
      a_.Set(i, first, MultiplyAdd(Negate(sine), MultiplyAdd(half, x, y), x));
      a_.Set(i, second, MultiplyAdd(sine, MultiplyAdd(Negate(half), y, x), y));
    });
    return Select(is_needed, Number(1), Number(0));
  }

  // By Jacobi's method, which keeps the digits of small values that come from the columns' scales.
  void FindSingularValues() const {
    Iterate([&] {
      const Totals rotations({Number(0)}, lanes_);
      For(1, columns_, [&](const Index& distance) {
        For(0, columns_ - distance, [&](const Index& j) {
          const Reg rotated = Rotate(j, j + distance);
          rotations.Set({rotations.Get()[0] + rotated});
        });
      });
      return Gt(rotations.Get()[0], 0);
    });
    For(0, columns_, [&](const Index& j) {
      const auto column = [&](const Index& i) { return a_(i, j); };
      values_.Set(j, 0, Sqrt(Dot(0, rows_, column, column)));
    });
  }

  const bool transposes_;
  const double epsilon_;
  const double least_normal_;
  const LaneMatrix values_;
};

}  // namespace

// A wide matrix has the singular values of its transpose, and an upper triangle is a lower one's.
void EmitSpectra(Nest& nest, const Index& batch, int lanes) {
  const TenonClaim claim = MatrixClaimOf(*nest.hero);
  const bool transposes = claim.op == TENON_CLAIM_SVD ? claim.rows < claim.columns
                                                      : (claim.flags & TENON_CLAIM_LOWER) == 0;
  Spectra(nest, batch, lanes, transposes).Emit();
}

}  // namespace tenon::cpu
