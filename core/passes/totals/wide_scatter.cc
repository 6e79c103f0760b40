// A scatter whose totals are wider than its arrays. If the updates are many, the whole arrays are
// widened. If they are few, only the elements that they touch are, so the cost stays theirs.
#include "core/passes/parts.h"
#include "core/passes/scatter_layout.h"
#include "core/passes/totals/wide_totals.h"

namespace tenon {
namespace {

// In elements that could be widened for the same work: the cost of taking one out and putting it
// back, and that of finding the equals of a position.
constexpr int64_t kCostOfUpdate = 4;
constexpr int64_t kCostOfPosition = 64;
// Up to this many positions are compared in all pairs, which is one kernel.
constexpr int64_t kMaxPairedPositions = 256;

Tensor Overwrite(Tensor array, Tensor starts, Tensor updates, const Attributes& attrs) {
  const Shape scalar{array.type(), {}};
  const Region second =
      MakeRegion(*array.builder, {scalar, scalar}, [](const Tensors& p) { return Tensors{p[1]}; });
  return Emit(Opcode::kScatter, {array, starts, updates}, attrs, {second})[0];
}

// For each element of a list, the index of the first that equals it.
Tensor FindFirstEquals(Tensor list) {
  Builder& builder = *list.builder;
  const int64_t count = list.dims()[0];
  if (count <= kMaxPairedPositions) {
    const Dims pairs = {count, count};
    const Tensor index = Iota(builder, {ElementType::kI32, pairs}, 1);
    const Tensor is_equal = Eq(Broadcast(list, pairs, {0}), Broadcast(list, pairs, {1}));
    return Reduce(Select(is_equal, index, SplatLike(index, kMaxPairedPositions)), Opcode::kMinimum,
                  {1});
  }
  const Tensor order = Emit(Opcode::kSortOrder, {list}, {{Attr::kK, count}})[0];
  const Tensor sorted = TakeAlongLastAxis(list, order);
  const Tensor place = Iota(builder, order.shape(), 0);
  const Tensor is_new = Ne(sorted, PadAxisWithZeros(sorted, 0, 1, -1));
  const Tensor run_start =
      Emit(Opcode::kCumulative, {Select(is_new, place, SplatLike(place, 0))},
           {{Attr::kDimension, 0}}, {MakeReducer(builder, Opcode::kMaximum, place.type())})[0];
  return Overwrite(SplatLike(place, 0), order, TakeAlongLastAxis(order, run_start),
                   PicksAlongFirstAxis(1));
}

// The updates as the rows of a matrix. Two rows go to the same elements or to none in common.
class Rows {
 public:
  explicit Rows(const ScatterLayout& layout) : dims_(layout.updates()[0].dims()) {
    const Dims batch = layout.BatchAxes();
    const Dims aligned = layout.AlignedAxes();
    const Dims leading =
        Join(batch, OtherAxes(static_cast<int>(dims_.size()), Join(batch, aligned)));
    order_ = Join(leading, aligned);
    count_ = Product(Pick(dims_, leading));
    width_ = Product(Pick(dims_, aligned));
  }

  int64_t count() const { return count_; }
  Tensor From(Tensor updates) const {
    return Reshape(Transpose(updates, order_), {count_, width_});
  }
  Tensor ToUpdates(Tensor rows) const {
    return Transpose(Reshape(rows, Pick(dims_, order_)), InversePermutation(order_));
  }

  Tensor Take(Tensor rows, Tensor indices) const {
    Attributes attrs = PicksAlongFirstAxis(2);
    attrs.Set(Attr::kSliceSizes, Dims{1, width_});
    return Emit(Opcode::kGather, {rows, indices}, attrs)[0];
  }

 private:
  const Dims dims_;
  Dims order_;
  int64_t count_;
  int64_t width_;
};

Tensors ScatterWide(const WideTotals& wide, const Tensors& arrays, Tensor starts,
                    const Tensors& updates, const Attributes& attrs) {
  return Emit(Opcode::kScatter, Join(Join(wide.Widen(arrays), {starts}), wide.Widen(updates)),
              attrs, {wide.reducer()});
}

// Each row starts as the elements that it goes to. The first of those that go to one place collects
// their updates, and then all of them write its total.
Tensors ScatterThroughRows(const WideTotals& wide, const ScatterLayout& layout, const Rows& rows,
                           const Attributes& attrs) {
  const Tensor positions = SliceAxis(rows.From(layout.TargetPositions()), 1, 0, 1);
  const Tensor collectors = FindFirstEquals(Reshape(positions, {rows.count()}));
  const Tensors totals = ScatterWide(
      wide, Each(layout.arrays(), [&](Tensor x) { return rows.From(layout.Gather(x)); }),
      collectors, Each(layout.updates(), [&](Tensor x) { return rows.From(x); }),
      PicksAlongFirstAxis(2));
  Tensors results = wide.Narrow(Each(totals, [&](Tensor x) { return rows.Take(x, collectors); }));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Overwrite(layout.arrays()[i], layout.starts(), rows.ToUpdates(results[i]), attrs);
  }
  return results;
}

}  // namespace

Tensors EmitWideScatter(const Tensors& operands, const Attributes& attrs, const Region& combiner) {
  const int64_t terms = MostScatteredTerms(ToValues(operands), attrs);
  if (terms == 1) return Emit(Opcode::kScatter, operands, attrs, {combiner});
  const WideTotals wide(*operands[0].builder, combiner, terms + 1);
  const ScatterLayout layout(operands, attrs);
  const Rows rows(layout);
  const bool updates_are_few =
      kCostOfUpdate * operands.back().shape().elements() + kCostOfPosition * rows.count() <
      operands[0].shape().elements();
  if (wide.differs() && updates_are_few && rows.count() <= INT32_MAX) {
    return ScatterThroughRows(wide, layout, rows, attrs);
  }
  return wide.Narrow(ScatterWide(wide, layout.arrays(), layout.starts(), layout.updates(), attrs));
}

}  // namespace tenon
