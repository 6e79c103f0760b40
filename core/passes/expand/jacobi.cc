// Hermitian eigendecomposition and SVD by Jacobi's method. A round rotates each column of the left
// half against its partner in the right half, and then changes partners as in a round-robin
// tournament. After a sweep of size - 1 rounds all pairs have met and every column is back home.
#include <cmath>

#include "core/passes/expand/expansions.h"
#include "core/passes/expand/matrices.h"

namespace tenon {
namespace {

using namespace matrices;

// Convergence is quadratic, and takes about ten.
constexpr int kMaxSweeps = 100;

double EpsilonOf(Tensor x) {
  return std::ldexp(1, -FormatOf(ComponentType(x.type())).mantissa_bits);
}

double LeastNormalOf(Tensor x) { return std::ldexp(1, 1 - FormatOf(ComponentType(x.type())).bias); }

Tensor Half(Tensor x, int64_t axis, int which) {
  const int64_t half = x.dims()[axis] / 2;
  return SliceAxis(x, axis, which * half, (which + 1) * half);
}

// Added zeros never take part in a rotation.
Tensor PadToEven(Tensor x, int64_t axis) {
  return PadAxisWithZeros(x, axis, 0, x.dims()[axis] % 2);
}

Tensor Diagonal(Tensor x) { return Collapse(Where(OnDiagonal(x), x), Opcode::kAdd, {kRows}); }

// [c, s; -s*, c] for each pair of columns, as [batch, 1, pairs].
struct Rotation {
  Tensor cosine;  // Real.
  Tensor sine;
  Tensor shift;  // What the first diagonal element loses and the second gains.
};

// Diagonalises [p, z; z*, q] where `is_needed`. Nothing is divided by z, which may be tiny.
Rotation RotationFor(Tensor p, Tensor q, Tensor z, Tensor is_needed) {
  const Tensor square = SquaredMagnitude(z);
  const Tensor gap = (q - p) * 0.5;
  const Tensor root = Sqrt(gap * gap + square);
  const Tensor tangent_over_z = Where(is_needed, 1 / (gap + Select(Lt(gap, 0), -root, root)));
  const Tensor shift = tangent_over_z * square;
  const Tensor cosine = 1 / Sqrt(1 + tangent_over_z * shift);
  return {cosine, Scale(z, tangent_over_z * cosine), shift};
}

// Rotates pairs of columns, or by the adjoint, pairs of rows.
Tensor Rotate(Tensor x, int64_t axis, const Rotation& rotation) {
  const Tensor first = Half(x, axis, 0);
  const Tensor second = Half(x, axis, 1);
  const bool rows = axis == kRows;
  const Tensor cosine = rows ? Transposed(rotation.cosine) : rotation.cosine;
  const Tensor sine = Stretch(rows ? Adjoint(rotation.sine) : rotation.sine, first.dims());
  // Adding a small correction, with 1 - c = |s|^2 / (1 + c), keeps rounding errors from growing.
  const Tensor deficit = SquaredMagnitude(sine) / Stretch(1 + cosine, first.dims());
  return Concatenate({first - (Conjugate(sine) * second + Scale(first, deficit)),
                      second + (sine * first - Scale(second, deficit))},
                     axis);
}

Tensor ChangePartners(Tensor x, int64_t axis) {
  const int64_t half = x.dims()[axis] / 2;
  if (half == 1) return x;
  const auto part = [&](int64_t start, int64_t limit) { return SliceAxis(x, axis, start, limit); };
  return Concatenate({part(0, 1), part(half, half + 1), part(1, half - 1), part(half + 1, 2 * half),
                      part(half - 1, half)},
                     axis);
}

Tensor Any(Tensor x) { return Reduce(x, Opcode::kOr, Sequence(3)); }

// A round maps {matrix, vectors} to the same and whether it rotated anything.
using RotationRound = Tensors (*)(Tensor matrix, Tensor vectors);

Tensors TwoSidedRound(Tensor a, Tensor vectors) {
  const Tensor diagonal = RealPart(Diagonal(a));
  const Tensor p = Half(diagonal, kColumns, 0);
  const Tensor q = Half(diagonal, kColumns, 1);
  const Tensor z = Diagonal(Half(Half(a, kRows, 0), kColumns, 1));
  const auto size = static_cast<double>(a.dims()[kColumns]);
  const Tensor is_needed = Gt(Abs(z), EpsilonOf(a) / size);
  const Rotation rotation = RotationFor(p, q, z, is_needed);

  // The elements that the rotation aims at are known better than it computes them.
  const Tensor aimed = Concatenate({p - rotation.shift, q + rotation.shift}, kColumns);
  const Tensor distance = Abs(Positions(a, kRows) - Positions(a, kColumns));
  a = Rotate(Rotate(a, kColumns, rotation), kRows, rotation);
  a = Select(Eq(distance, 0), Stretch(Convert(aimed, a.type()), a.dims()),
             Where(Ne(distance, size / 2), a));
  return {ChangePartners(ChangePartners(a, kColumns), kRows),
          ChangePartners(Rotate(vectors, kColumns, rotation), kColumns), Any(is_needed)};
}

// Within a factor of two of each element's magnitude, and cheaper.
Tensor RoughMagnitude(Tensor x) {
  return IsComplex(x.type()) ? Max(Abs(RealPart(x)), Abs(ImaginaryPart(x))) : Abs(x);
}

// Columns, each divided by a scale of its own so that its squares do not underflow.
struct ScaledColumns {
  explicit ScaledColumns(Tensor a)
      : scales(ScaleOf(RoughMagnitude(a), {kRows})),
        columns(Scale(a, 1 / scales)),
        squared_lengths(Collapse(SquaredMagnitude(columns), Opcode::kAdd, {kRows})) {}

  Tensor Lengths() const { return Sqrt(squared_lengths) * scales; }

  Tensor scales;
  Tensor columns;
  Tensor squared_lengths;
};

// Makes pairs of columns orthogonal.
Tensors OneSidedRound(Tensor a, Tensor vectors) {
  const ScaledColumns first(Half(a, kColumns, 0));
  const ScaledColumns second(Half(a, kColumns, 1));
  const Tensor p = first.squared_lengths;
  const Tensor q = second.squared_lengths;
  const Tensor z = Collapse(Conjugate(first.columns) * second.columns, Opcode::kAdd, {kRows});
  // A correction that underflows would be asked for again in every sweep.
  const Tensor can_move = Gt(Abs(z) * Min(first.scales, second.scales), LeastNormalOf(a));
  const Tensor is_needed = Gt(Abs(z), 2 * EpsilonOf(a) * Sqrt(p) * Sqrt(q)) & can_move;
  const Tensor larger = Max(first.scales, second.scales);
  const Tensor first_share = first.scales / larger;
  const Tensor second_share = second.scales / larger;
  const Rotation rotation =
      RotationFor(p * first_share * first_share, q * second_share * second_share,
                  Scale(z, first_share * second_share), is_needed);
  return {ChangePartners(Rotate(a, kColumns, rotation), kColumns),
          ChangePartners(Rotate(vectors, kColumns, rotation), kColumns), Any(is_needed)};
}

// What rounding leaves of a dependent column may shrink in every sweep until it underflows. It is
// cleared once each element is far below the rounding errors of both its row and its column.
Tensor WithoutResidues(Tensor a, Tensor original) {
  const auto scales = [&](int64_t axis) {
    return Stretch(ScaleOf(RoughMagnitude(original), {axis}), a.dims());
  };
  const Tensor noise = std::pow(EpsilonOf(a), 2) * Min(scales(kRows), scales(kColumns));
  const Tensor counts = Collapse(Gt(RoughMagnitude(a), noise), Opcode::kOr, {kRows});
  return Where(Stretch(counts, a.dims()), a);
}

// Maps the matrix after a sweep, and the one before the first, to the one to go on with.
using AfterSweep = Tensor (*)(Tensor matrix, Tensor original);

// Sweeps until nothing rotates. Returns the matrix and the product of the rotations.
Tensors Converge(Tensor a, RotationRound round, AfterSweep after_sweep = nullptr) {
  Builder& builder = *a.builder;
  const int64_t size = a.dims()[kColumns];
  const Tensor identity = IdentityLike(Splat(builder, {a.type(), {a.dims()[0], size, size}}, 0));
  const auto play = [&](Tensor, const Tensors& state) {
    Tensors next = round(state[0], state[1]);
    next[2] = next[2] | state[2];
    return next;
  };
  const auto sweep = [&](const Tensors& state) {
    Tensors next = CountedLoop(size - 1, {state[0], state[1], SplatLike(state[2], 0)}, play);
    if (after_sweep != nullptr) next[0] = after_sweep(next[0], state[4]);
    return Tensors{next[0], next[1], next[2], state[3] + 1, state[4]};
  };
  return While(
      {a, identity, Splat(builder, {ElementType::kBool, {}}, 1),
       Splat(builder, {ElementType::kI32, {}}, 0), a},
      [](const Tensors& state) { return state[2] & Lt(state[3], kMaxSweeps); }, sweep);
}

// Brings each matrix's largest element near 1, and sets aside those that are not finite.
class Normalized {
 public:
  explicit Normalized(Tensor a)
      : scale_(ScaleOf(a, {kRows, kColumns})),
        is_finite_(Collapse(Eq(a - a, 0), Opcode::kAnd, {kRows, kColumns})),
        matrix_(Where(Stretch(is_finite_, a.dims()), Scale(a, 1 / scale_))) {}

  Tensor matrix() const { return matrix_; }

  Tensor Vectors(Tensor x) const {
    return Select(Stretch(is_finite_, x.dims()), x, SplatLike(x, kNan));
  }

  // From [batch, 1, count] to [batch, count].
  Tensor Values(Tensor x) const {
    return Reshape(Vectors(Scale(x, scale_)), {x.dims()[0], x.dims()[kColumns]});
  }

 private:
  Tensor scale_;
  Tensor is_finite_;
  Tensor matrix_;
};

// The first `count` values in descending order, and their positions.
Tensors Descending(Tensor values, int64_t count) {
  return Emit(Opcode::kTopK, {SliceAxis(values, kColumns, 0, count)}, {{Attr::kK, count}});
}

Tensor TakeColumns(Tensor x, int64_t rows, Tensor order) {
  x = SliceAxis(x, kRows, 0, rows);
  return TakeAlongLastAxis(x, Stretch(order, {x.dims()[0], rows, order.dims()[kColumns]}));
}

// Normalises orthogonal columns, longest first. QR also supplies those that are zero or missing.
Tensor OrthonormalBasis(Tensor a, int64_t columns) {
  const Tensors qr = ExpandQr(a);
  const Tensor q = ExpandHouseholderProduct(qr[0], qr[1], columns);
  const Tensor lengths =
      PadAxisWithZeros(RealPart(Diagonal(qr[0])), kColumns, 0, columns - a.dims()[kColumns]);
  return Select(Stretch(Lt(lengths, 0), q.dims()), -q, q);
}

}  // namespace

Tensors ExpandEigh(Tensor a, bool lower) {
  const int64_t size = a.dims()[kColumns];
  const Tensor below = Positions(a, kRows) - Positions(a, kColumns);
  const Normalized input(Select(Eq(below, 0), Convert(RealPart(a), a.type()),
                                Select(lower ? Gt(below, 0) : Lt(below, 0), a, Adjoint(a))));
  const Tensors state =
      Converge(PadToEven(PadToEven(input.matrix(), kRows), kColumns), TwoSidedRound);
  const Tensors sorted = Descending(-RealPart(Diagonal(state[0])), size);
  return {input.Vectors(TakeColumns(state[1], size, sorted[1])), input.Values(-sorted[0])};
}

Tensors ExpandSvd(Tensor a, bool with_vectors, bool full) {
  const int64_t rows = a.dims()[kRows];
  const int64_t columns = a.dims()[kColumns];
  if (rows < columns) {
    const Tensors flipped = ExpandSvd(Adjoint(a), with_vectors, full);
    return with_vectors ? Tensors{flipped[0], Adjoint(flipped[2]), Adjoint(flipped[1])} : flipped;
  }
  const Normalized input(a);
  const Tensors state =
      Converge(PadToEven(input.matrix(), kColumns), OneSidedRound, WithoutResidues);
  const Tensors sorted = Descending(ScaledColumns(state[0]).Lengths(), columns);
  if (!with_vectors) return {input.Values(sorted[0])};
  const Tensor u = OrthonormalBasis(TakeColumns(state[0], rows, sorted[1]), full ? rows : columns);
  return {input.Values(sorted[0]), input.Vectors(u),
          input.Vectors(Adjoint(TakeColumns(state[1], columns, sorted[1])))};
}

}  // namespace tenon
