// LU, QR and the Hessenberg and tridiagonal forms, as loops that clear one column in each trip.
#include <algorithm>

#include "core/passes/expand/expansions.h"
#include "core/passes/expand/matrices.h"

namespace tenon {
namespace {

using namespace matrices;

int64_t DiagonalLength(Tensor a) { return std::min(a.dims()[kRows], a.dims()[kColumns]); }

Tensor ZeroColumns(Tensor a, ElementType type, int64_t length) {
  return Splat(*a.builder, {type, {a.dims()[0], length, 1}}, 0);
}

Tensor AsVectors(Tensor columns) {
  return Reshape(columns, {columns.dims()[0], columns.dims()[1]});
}

// The first row from j on that has the largest magnitude, or j if there is a NaN.
Tensor FindPivot(Tensor column, Tensor j) {
  Tensor size = Abs(RealPart(column));
  if (IsComplex(column.type())) size = size + Abs(ImaginaryPart(column));
  size = Select(Ge(Offsets(size, kRows, j), 0), size, SplatLike(size, -1));
  const Tensor is_less = Lt(size, Stretch(Collapse(size, Opcode::kMaximum, {kRows}), size.dims()));
  const Tensor rows = Positions(size, kRows);
  const Tensor end = SplatLike(rows, static_cast<double>(size.dims()[kRows]));
  const Tensor first = Collapse(Select(is_less, end, rows), Opcode::kMinimum, {kRows});
  return Max(first, Broadcast(j, first.dims()));
}

Tensor SwapRows(Tensor x, Tensor j, Tensor pivot) {
  const Tensor at_pivot = Eq(Positions(x, kRows), Stretch(pivot, x.dims()));
  const Tensor pivot_row = Collapse(Where(at_pivot, x), Opcode::kAdd, {kRows});
  return Select(Eq(Offsets(x, kRows, j), 0), Stretch(pivot_row, x.dims()),
                Select(at_pivot, Stretch(LineAt(x, kRows, j), x.dims()), x));
}

Tensors EliminateColumn(Tensor j, const Tensors& state) {
  const Tensor pivot = FindPivot(LineAt(state[0], kColumns, j), j);
  const Tensor a = SwapRows(state[0], j, pivot);
  const Tensor column = LineAt(a, kColumns, j);
  const Tensor divisor = Stretch(LineAt(column, kRows, j), column.dims());
  const Tensor factors = Stretch(Select(Eq(divisor, 0), column, column / divisor), a.dims());
  const Tensor right = Offsets(a, kColumns, j);
  const Tensor cleared =
      Select(Eq(right, 0), factors, a - factors * Stretch(LineAt(a, kRows, j), a.dims()));
  return {Select(Gt(Offsets(a, kRows, j), 0) & Ge(right, 0), cleared, a),
          WithLineAt(state[1], kRows, j, pivot), SwapRows(state[2], j, pivot)};
}

// Multiplies by I - tau v v*, where v is 0 above row j, 1 in it, and `stored` below it.
Tensor Reflect(Tensor x, Tensor stored, Tensor tau, Tensor j) {
  const Tensor below = Offsets(stored, kRows, j);
  const Tensor v = Select(Gt(below, 0), stored, Where(Eq(below, 0), SplatLike(stored, 1)));
  const Tensor weights = Times(Adjoint(v), x);
  return x - Stretch(v, x.dims()) * Stretch(Stretch(tau, weights.dims()) * weights, x.dims());
}

struct Reflector {
  Tensor stored;  // The reflected column, with v in place of the zeros.
  Tensor tau;
};

// Clears a column below row j. Signs are LAPACK's: what stays in that row is real, and a column
// that is clear already is left alone.
Reflector FindReflector(Tensor column, Tensor j) {
  const Dims& dims = column.dims();
  const Tensor below = Offsets(column, kRows, j);
  const Tensor scale = ScaleOf(Where(Ge(below, 0), column), {kRows});
  const Tensor x = Scale(column, 1 / scale);
  const Tensor head = LineAt(x, kRows, j);
  const Tensor tail = Collapse(Where(Gt(below, 0), SquaredMagnitude(x)), Opcode::kAdd, {kRows});
  const Tensor norm = Sqrt(SquaredMagnitude(head) + tail);
  const Tensor beta = Convert(Select(Lt(RealPart(head), 0), norm, -norm), column.type());
  const Tensor reflects = Ne(tail, 0) | Ne(head, Conjugate(head));
  const Tensor tau = Where(reflects, (beta - head) / beta);

  const Tensor reflected =
      Select(Gt(below, 0), x / Stretch(head - beta, dims), Stretch(Scale(beta, scale), dims));
  return {Select(Stretch(reflects, dims) & Ge(below, 0), reflected, column), tau};
}

// Stores the reflector in column j of the matrix and row j of the taus, and takes the later columns
// from `reflected`.
Tensors Record(const Reflector& reflector, Tensor reflected, Tensor j, const Tensors& state) {
  const Tensor a = state[0];
  const Tensor right = Offsets(a, kColumns, j);
  const Tensor rest = Select(Gt(right, 0), reflected, a);
  return {Select(Eq(right, 0), Stretch(reflector.stored, a.dims()), rest),
          WithLineAt(state[1], kRows, j, reflector.tau)};
}

Tensors ReflectColumn(Tensor j, const Tensors& state) {
  const Reflector h = FindReflector(LineAt(state[0], kColumns, j), j);
  return Record(h, Reflect(state[0], h.stored, Conjugate(h.tau), j), j, state);
}

// The state is the matrix, the taus, and for each column its number and whether it is fixed.
// A fixed column goes first, and otherwise the one that is longest from row j on.
Tensors ReflectLongestColumn(Tensor j, const Tensors& state) {
  const Tensor a = state[0];
  const Tensor rest = Where(Ge(Offsets(a, kRows, j), 0) & Ge(Offsets(a, kColumns, j), 0), a);
  const Tensor scaled = Scale(rest, 1 / ScaleOf(rest, {kRows, kColumns}));
  const Tensor lengths = Transposed(Collapse(SquaredMagnitude(scaled), Opcode::kAdd, {kRows}));
  const Tensor pivot =
      FindPivot(Select(Eq(state[3], 0), lengths, SplatLike(lengths, kInfinity)), j);
  const Tensors next = ReflectColumn(j, {Transposed(SwapRows(Transposed(a), j, pivot)), state[1]});
  return {next[0], next[1], SwapRows(state[2], j, pivot), SwapRows(state[3], j, pivot)};
}

// Clears column j below the subdiagonal, and keeps the eigenvalues.
Tensors ReflectBothSides(Tensor j, const Tensors& state) {
  const Tensor row = j + 1;
  const Reflector h = FindReflector(LineAt(state[0], kColumns, j), row);
  const auto reflect = [&](Tensor x) { return Reflect(x, h.stored, Conjugate(h.tau), row); };
  return Record(h, reflect(Adjoint(reflect(Adjoint(state[0])))), j, state);
}

// The real parts of the diagonal that starts in row `first`.
Tensor RealDiagonal(Tensor a, int64_t first) {
  const int64_t n = a.dims()[kRows];
  const Tensor flat = Reshape(RealPart(a), {a.dims()[0], n * n});
  return Slice(flat, {0, first * n}, flat.dims(), {1, n + 1});
}

}  // namespace

Tensors ExpandLu(Tensor a) {
  const Tensor pivots = ZeroColumns(a, ElementType::kI32, DiagonalLength(a));
  const Tensor rows = Positions(SliceAxis(a, kColumns, 0, 1), kRows);
  const Tensors state = CountedLoop(DiagonalLength(a), {a, pivots, rows}, EliminateColumn);
  return {state[0], AsVectors(state[1]), AsVectors(state[2])};
}

Tensors ExpandQr(Tensor a) {
  const int64_t count = DiagonalLength(a);
  const Tensors state = CountedLoop(count, {a, ZeroColumns(a, a.type(), count)}, ReflectColumn);
  return {state[0], AsVectors(state[1])};
}

Tensors ExpandPivotedQr(Tensor a, Tensor fixed) {
  const Tensor is_finite = Lt(Collapse(Abs(a), Opcode::kMaximum, {kRows, kColumns}), kInfinity);
  a = Select(Stretch(is_finite, a.dims()), a, SplatLike(a, kNan));
  fixed = Reshape(fixed, Join(fixed.dims(), {1}));
  const int64_t count = DiagonalLength(a);
  const Tensors state =
      CountedLoop(count, {a, ZeroColumns(a, a.type(), count), Positions(fixed, kRows) + 1, fixed},
                  ReflectLongestColumn);
  return {state[0], AsVectors(state[2]), AsVectors(state[1])};
}

Tensors ExpandHessenberg(Tensor a) {
  const int64_t count = DiagonalLength(a) - 1;
  Tensors state = {a, ZeroColumns(a, a.type(), count)};
  if (count > 0) state = CountedLoop(count, state, ReflectBothSides);
  return {state[0], AsVectors(state[1])};
}

// A Hermitian matrix's Hessenberg form is tridiagonal.
Tensors ExpandTridiagonal(Tensor a, bool lower) {
  if (!lower) {  // LAPACK works through an upper triangle from its last column back.
    const Tensors back = ExpandTridiagonal(Reverse(a, {kRows, kColumns}), /*lower=*/true);
    return {Reverse(back[0], {kRows, kColumns}), Reverse(back[1], {1}), Reverse(back[2], {1}),
            Reverse(back[3], {1})};
  }
  const Tensor is_above = Lt(Positions(a, kRows), Positions(a, kColumns));
  const auto with_real_diagonal = [](Tensor x) {
    return Select(OnDiagonal(x), Convert(RealPart(x), x.type()), x);
  };
  const Tensors form = ExpandHessenberg(with_real_diagonal(Select(is_above, Adjoint(a), a)));
  return {Select(is_above, a, with_real_diagonal(form[0])), RealDiagonal(form[0], 0),
          RealDiagonal(form[0], 1), form[1]};
}

Tensor ExpandHouseholderProduct(Tensor reflectors, Tensor taus, int64_t columns) {
  const int64_t count = taus.dims()[1];
  const Dims dims = {reflectors.dims()[0], reflectors.dims()[kRows], columns};
  const Tensor identity = IdentityLike(Splat(*taus.builder, {taus.type(), dims}, 0));
  if (count == 0) return identity;
  const auto apply = [&](Tensor trip, const Tensors& state) -> Tensors {
    const Tensor j = static_cast<double>(count - 1) - trip;
    return {Reflect(state[0], LineAt(state[1], kColumns, j), LineAt(state[2], kRows, j), j),
            state[1], state[2]};
  };
  return CountedLoop(count, {identity, reflectors, Reshape(taus, {dims[0], count, 1})}, apply)[0];
}

}  // namespace tenon
