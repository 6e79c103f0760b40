// Cholesky and triangular solve by recursive halving, which puts most of the work into dots. Tiny
// matrices recurse down to scalars, and so unroll; middling blocks are loops over their rows.

#include "core/passes/expand/expansions.h"
#include "core/passes/expand/matrices.h"

namespace tenon {
namespace {

using namespace matrices;

// The expansion has ops in proportion to the rows.
constexpr int64_t kMaxRows = 65536;

bool ExpectFewRows(const Op& op, Tensor a) {
  if (a.dims().back() <= kMaxRows) return true;
  a.builder->Fail(absl::ResourceExhaustedError(absl::StrCat(
      Describe(op), ": the matrix has ", a.dims().back(), " rows; the limit is ", kMaxRows)));
  return false;
}

bool SuitsLoop(int64_t size, const Tuning& tuning) {
  return size > tuning.max_unrolled_triangle && size <= 32;
}

Tensor AsStack(Tensor x) {
  const std::span<const int64_t> dims = x.dims();
  return Reshape(x, {Product(dims.first(dims.size() - 2)), dims[dims.size() - 2], dims.back()});
}

Tensor RealRoot(Tensor x) { return Convert(Sqrt(RealPart(x)), x.type()); }

Tensor LowerTriangle(Tensor x) { return Where(Ge(Positions(x, kRows), Positions(x, kColumns)), x); }

// The blocks on and below the diagonal.
struct Halves {
  explicit Halves(Tensor x) : size(x.dims()[kRows]), cut(size / 2) {
    const Tensor bottom = SliceAxis(x, kRows, cut, size);
    first = SliceAxis(SliceAxis(x, kRows, 0, cut), kColumns, 0, cut);
    below = SliceAxis(bottom, kColumns, 0, cut);
    second = SliceAxis(bottom, kColumns, cut, size);
  }

  int64_t size;
  int64_t cut;
  Tensor first;
  Tensor below;
  Tensor second;
};

// Solves lower * x = b, reading the lower triangle alone.
Tensor SolveLower(Tensor lower, Tensor b, const Tuning& tuning) {
  const int64_t size = lower.dims()[kRows];
  if (size == 1) return b / Stretch(lower, b.dims());
  if (SuitsLoop(size, tuning)) {
    const auto solve_row = [](Tensor i, const Tensors& state) -> Tensors {
      const Tensor factors = LineAt(state[1], kRows, i);
      const Tensor rest = LineAt(state[2], kRows, i) - Times(factors, state[0]);
      const Tensor row = rest / Stretch(LineAt(factors, kColumns, i), rest.dims());
      return {WithLineAt(state[0], kRows, i, row), state[1], state[2]};
    };
    return CountedLoop(size, {SplatLike(b, 0), LowerTriangle(lower), b}, solve_row)[0];
  }
  const Halves halves(lower);
  const Tensor top = SolveLower(halves.first, SliceAxis(b, kRows, 0, halves.cut), tuning);
  const Tensor rest = SliceAxis(b, kRows, halves.cut, size) - Times(halves.below, top);
  return Concatenate({top, SolveLower(halves.second, rest, tuning)}, kRows);
}

// The lower factor, from the lower triangle alone.
Tensor FactorLower(Tensor a, const Tuning& tuning) {
  const int64_t size = a.dims()[kRows];
  if (size == 1) return RealRoot(a);
  if (SuitsLoop(size, tuning)) {
    const auto factor_column = [](Tensor j, const Tensors& state) -> Tensors {
      const Tensor rest =
          LineAt(state[1], kColumns, j) - Times(state[0], Adjoint(LineAt(state[0], kRows, j)));
      const Tensor pivot = Stretch(RealRoot(LineAt(rest, kRows, j)), rest.dims());
      const Tensor offset = Offsets(rest, kRows, j);
      const Tensor column = Select(Gt(offset, 0), rest / pivot, Where(Eq(offset, 0), pivot));
      return {WithLineAt(state[0], kColumns, j, column), state[1]};
    };
    return CountedLoop(size, {SplatLike(a, 0), a}, factor_column)[0];
  }
  const Halves halves(a);
  const Tensor first = FactorLower(halves.first, tuning);
  const Tensor below_adjoint = SolveLower(first, Adjoint(halves.below), tuning);
  const Tensor below = Adjoint(below_adjoint);
  const Tensor second = FactorLower(halves.second - Times(below, below_adjoint), tuning);
  return Concatenate({PadAxisWithZeros(first, kColumns, 0, size - halves.cut),
                      Concatenate({below, second}, kColumns)},
                     kRows);
}

}  // namespace

std::optional<Tensors> ExpandCholesky(const Op& op, Tensor a, const Tuning& tuning) {
  if (!ExpectFewRows(op, a)) return std::nullopt;
  const bool lower = op.attrs.Bool(Attr::kLower);
  const Tensor stack = Widened(AsStack(a));
  Tensor factor = FactorLower(lower ? stack : Adjoint(stack), tuning);

  // A pivot that is not positive spoils all later ones, and then the whole factor is NaN.
  const int64_t last = factor.dims()[kRows] - 1;
  const Tensor pivot =
      SliceAxis(SliceAxis(factor, kRows, last, last + 1), kColumns, last, last + 1);
  const Tensor succeeded = Gt(RealPart(pivot), 0);
  factor = Select(Stretch(succeeded, factor.dims()), factor, SplatLike(factor, kNan));
  return Tensors{Reshape(Convert(lower ? factor : Adjoint(factor), a.type()), a.dims())};
}

std::optional<Tensors> ExpandTriangularSolve(const Op& op, Tensor a, Tensor b,
                                             const Tuning& tuning) {
  if (!ExpectFewRows(op, a)) return std::nullopt;
  const auto transposition = op.attrs.Enum<Transposition>(Attr::kTransposeA);
  const bool left = op.attrs.Bool(Attr::kLeftSide);
  Tensor matrix = Widened(AsStack(a));
  if (op.attrs.Bool(Attr::kUnitDiagonal)) {
    matrix = Select(OnDiagonal(matrix), SplatLike(matrix, 1), matrix);
  }
  if (transposition == Transposition::kAdjoint) matrix = Conjugate(matrix);

  // x * a = b is a' * x' = b', and an upper triangle read backwards is a lower one.
  const bool transposes = (transposition != Transposition::kNone) == left;
  const bool upper = op.attrs.Bool(Attr::kLower) == transposes;
  if (transposes) matrix = Transposed(matrix);
  Tensor x = Widened(left ? AsStack(b) : Transposed(AsStack(b)));
  x = upper ? Reverse(SolveLower(Reverse(matrix, {kRows, kColumns}), Reverse(x, {kRows}), tuning),
                      {kRows})
            : SolveLower(matrix, x, tuning);
  return Tensors{Reshape(Convert(left ? x : Transposed(x), b.type()), b.dims())};
}

}  // namespace tenon
