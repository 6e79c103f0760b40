#include "core/passes/calls/lapack_form.h"

#include <cmath>

#include "core/passes/expand/matrices.h"

namespace tenon {
namespace {

using namespace matrices;

// Follows every row back through the exchanges at once, which needs no gather.
Tensor PermutationOf(Tensor pivots, int64_t rows) {
  const int64_t batch = pivots.dims()[0];
  const int64_t count = pivots.dims()[1];
  const Dims dims = {batch, rows};
  const auto undo_exchange = [&](Tensor trip, const Tensors& state) -> Tensors {
    const Tensor step = static_cast<double>(count - 1) - trip;
    const Tensor pivot = DynamicSlice(state[1], {SplatLike(step, 0), step}, {batch, 1});
    const Tensor first = Broadcast(step, dims);
    const Tensor second = Broadcast(pivot, dims, {0, 1});
    const Tensor at = state[0];
    return {Select(Eq(at, first), second, Select(Eq(at, second), first, at)), state[1]};
  };
  return CountedLoop(count, {Iota(*pivots.builder, {ElementType::kI32, dims}, 1), pivots},
                     undo_exchange)[0];
}

Tensor NanWhereFailed(Tensor x, Tensor succeeded) {
  const Tensor nan = SplatLike(RealPart(x), NAN);
  return Select(Broadcast(succeeded, x.dims(), {0}), x,
                IsComplex(x.type()) ? Apply(Opcode::kComplex, {nan, nan}) : nan);
}

Tensor InTriangle(const TenonClaim& claim, Tensor x) {
  const Tensor row = Positions(x, kRows);
  const Tensor column = Positions(x, kColumns);
  return Where((claim.flags & TENON_CLAIM_LOWER) != 0 ? Ge(row, column) : Le(row, column), x);
}

// For each matrix.
Tensor IsFinite(Tensor x) {
  if (IsComplex(x.type())) return IsFinite(RealPart(x)) & IsFinite(ImaginaryPart(x));
  return Reduce(Lt(Abs(x), INFINITY), Opcode::kAnd, {kRows, kColumns});
}

// A singular matrix has its factors too, so `info` does not matter.
Tensors FinishLu(const TenonClaim& claim, const Tensors& results) {
  const Tensor pivots = results[1] - 1;
  return {results[0], pivots, PermutationOf(pivots, claim.rows)};
}

// Not every library reports a NaN, but any ends up in the last pivot.
Tensors FinishCholesky(const TenonClaim& claim, const Tensors& results) {
  const Tensor last = Slice(results[0], {0, claim.rows - 1, claim.rows - 1}, results[0].dims());
  const Tensor succeeded = Eq(results[1], 0) & Gt(RealPart(Flat(last)), 0);
  return {NanWhereFailed(InTriangle(claim, results[0]), succeeded)};
}

}  // namespace

Tensors CallInLapackForm(const TenonClaim& claim, Tensor matrices,
                         const std::function<Tensors(Tensor)>& call) {
  if (claim.op == TENON_CLAIM_LU) return FinishLu(claim, call(matrices));
  if (claim.op == TENON_CLAIM_CHOLESKY) return FinishCholesky(claim, call(matrices));
  // A method that iterates may make anything of a NaN, and so never gets one.
  const Tensor is_finite =
      IsFinite(claim.op == TENON_CLAIM_EIGH ? InTriangle(claim, matrices) : matrices);
  Tensors results = call(Where(Broadcast(is_finite, matrices.dims(), {0}), matrices));
  const Tensor succeeded = is_finite & Eq(results.back(), 0);
  results.pop_back();
  for (Tensor& result : results) result = NanWhereFailed(result, succeeded);
  return results;
}

}  // namespace tenon
