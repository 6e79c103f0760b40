// Complex products as real ones. On a CPU a dot becomes a single one, whose operands hold their
// parts along an axis of their own. It reads an array as it lies in memory, and packs each operand
// once.
#include <algorithm>

#include "core/ir/loops.h"
#include "core/passes/complex/complex.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

constexpr int64_t kMaxUsesApart = 2;

Parts InFourProducts(const Op& op, Parts a, Parts b) {
  const Shape shape = op.shape().WithType(ComponentType(op.shape().type));
  const auto times = [&](Tensor lhs, Tensor rhs) {
    return Emit(op.opcode, {lhs, rhs}, op.attrs, {}, {shape})[0];
  };
  const Tensor re = times(a.re, b.re) - times(a.im, b.im);
  if (!IsComplex(op.shape().type)) return {re};
  return {re, times(a.re, b.im) + times(a.im, b.re)};
}

Tensor StackAt(Tensor first, Tensor second, int64_t axis) {
  Dims dims = first.dims();
  dims.insert(dims.begin() + axis, 1);
  return Concatenate({Reshape(first, dims), Reshape(second, dims)}, axis);
}

Tensor TakeAt(Tensor x, int64_t axis, int64_t which) {
  return Reshape(SliceAxis(x, axis, which, which + 1), Pick(x.dims(), OtherAxes(x.rank(), {axis})));
}

// An operand of the dot, with its lists of axes.
struct Factor {
  void MakeRoomForAxis(int64_t added) {
    for (Dims* axes : {&batch, &contracting}) {
      for (int64_t& axis : *axes) axis += axis >= added ? 1 : 0;
    }
  }

  // Returns the position of the parts' axis among the free ones. Parts that lie apart are joined
  // so that the last axis stays whole.
  int64_t JoinParts() {
    const int64_t rank = parts.re.rank();
    const int64_t axis = is_interleaved ? rank : std::max<int64_t>(rank - 1, 0);
    joined = is_interleaved ? Interleave(parts) : StackAt(parts.re, parts.im, axis);
    MakeRoomForAxis(axis);
    return std::ranges::count_if(FreeAxes(), [&](int64_t free) { return free < axis; });
  }

  // For an interleaved array, and for the one that meets it. A new first free axis of that one
  // picks the part of the result.
  void ContractParts(bool meets_other) {
    contracting.push_back(parts.re.rank());
    joined = Interleave(parts);
    if (!meets_other) return;
    joined = StackAt(Stack(parts.re, -parts.im), Stack(parts.im, parts.re), 0);
    MakeRoomForAxis(0);
  }

  Dims FreeAxes() const { return OtherAxes(joined.rank(), Join(batch, contracting)); }
  bool LiesAlongDepth() const {
    return is_interleaved && Contains(contracting, parts.re.rank() - 1);
  }

  Parts parts;
  Dims batch;
  Dims contracting;
  bool is_interleaved = Interleave(parts).op->opcode != Opcode::kConcatenate;
  Tensor joined = {};
};

Tensor Times(const Factor& lhs, const Factor& rhs) {
  return Dot(lhs.joined, rhs.joined, {lhs.batch, rhs.batch, lhs.contracting, rhs.contracting});
}

Parts InJoinedDots(const Op& op, Parts a, Parts b, const Tuning& tuning) {
  const DotAxes axes = DotAxes::Of(op);
  Factor lhs{a, axes.lhs_batch, axes.lhs_contracting};
  Factor rhs{b, axes.rhs_batch, axes.rhs_contracting};
  const int64_t batch = std::ssize(lhs.batch);
  const ProductSizes sizes = ProductSizesOf(op);
  const auto [rows, columns] = std::minmax(sizes.m, sizes.n);
  const bool lhs_is_larger = sizes.m > sizes.n;
  Factor& larger = lhs_is_larger ? lhs : rhs;

  // The vectors of a thin product run along the depth, and so over both parts.
  if (2 * rows <= tuning.max_unpacked_rows && columns >= 8 * rows && larger.LiesAlongDepth()) {
    lhs.ContractParts(/*meets_other=*/!lhs_is_larger);
    rhs.ContractParts(/*meets_other=*/lhs_is_larger);
    const Tensor both = Times(lhs, rhs);
    const int64_t axis = batch + (lhs_is_larger ? std::ssize(lhs.FreeAxes()) : 0);
    return {TakeAt(both, axis, 0), TakeAt(both, axis, 1)};
  }
  // A large operand that is used once or twice is not worth a copy.
  if (rows <= kMaxUsesApart && !larger.is_interleaved) {
    if (sizes.k <= cpu::kMaxUnrolledTerms) return InFourProducts(op, a, b);
    const int64_t position = (lhs_is_larger ? rhs : lhs).JoinParts();
    const auto times = [&](Tensor part) {
      larger.joined = part;
      const Tensor both = Times(lhs, rhs);
      const int64_t axis = batch + position + (lhs_is_larger ? std::ssize(lhs.FreeAxes()) : 0);
      return Parts{TakeAt(both, axis, 0), TakeAt(both, axis, 1)};
    };
    const Parts by_re = times(larger.parts.re);
    const Parts by_im = times(larger.parts.im);
    return {by_re.re - by_im.im, by_re.im + by_im.re};
  }
  const int64_t lhs_axis = batch + lhs.JoinParts();
  const int64_t rhs_axis = batch + std::ssize(lhs.FreeAxes()) + rhs.JoinParts();
  const Tensor all = Times(lhs, rhs);
  const auto term = [&](int i, int j) { return TakeAt(TakeAt(all, rhs_axis, j), lhs_axis, i); };
  return {term(0, 0) - term(1, 1), term(0, 1) + term(1, 0)};
}

// Inner products have a way of their own to be cut into parts, and shallow ones are unrolled.
bool SuitsJoining(const Op& op, const Target& target) {
  constexpr int64_t kLeastDepth = 4;
  if (op.opcode != Opcode::kDot || target.is_gpu() || op.shape().type != op.operands[0].type()) {
    return false;
  }
  const ProductSizes sizes = ProductSizesOf(op);
  return sizes.m * sizes.n > 1 && sizes.k >= kLeastDepth && sizes.batch > 0 &&
         std::max({op.shape().rank(), op.operands[0].rank(), op.operands[1].rank()}) + 2 <=
             kMaxRank;
}

}  // namespace

Parts ExpandComplexProduct(const Op& op, Parts a, Parts b, const Target& target) {
  for (Parts* operand : {&a, &b}) {
    if (!operand->im) operand->im = SplatLike(operand->re, 0);
  }
  return SuitsJoining(op, target) ? InJoinedDots(op, a, b, target.tuning)
                                  : InFourProducts(op, a, b);
}

}  // namespace tenon
