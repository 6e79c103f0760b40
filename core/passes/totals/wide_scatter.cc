// A scatter whose totals are wider than its arrays. If the updates are many, the whole arrays are
// widened. If they are few, only the elements that they touch are, so the cost stays theirs.
#include "core/ir/loops.h"
#include "core/ir/reducer.h"
#include "core/passes/scatter_layout.h"
#include "core/passes/split/parts.h"
#include "core/passes/totals/wide_totals.h"
#include "core/target/accuracy.h"

namespace tenon {
namespace {

// In elements that could be widened for the same work: the cost of taking one out and putting it
// back, and that of finding the equals of a row, by its position or by marking.
constexpr int64_t kCostOfUpdate = 4;
constexpr int64_t kCostOfPosition = 64;
constexpr int64_t kCostOfMark = 32;
// Up to this many positions are compared in all pairs, which is one kernel.
constexpr int64_t kMaxPairedPositions = 256;
// Wider rows cost more to mark than their positions do to compare.
constexpr int64_t kMaxMarkedWidth = 16;
// These bit patterns are normal numbers in both f16 and bf16, so no load or store changes them.
constexpr int64_t kFirstShortMark = 0x0400;
constexpr int64_t kShortMarkCount = 0x7800;
// Wider floats hold so many integers exactly.
constexpr int64_t kLongMarkCount = int64_t{1} << 24;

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

// A mark is the number of a row, in a form that an array of floats can hold.
int64_t MarkCount(ElementType type) {
  if (!IsFloat(type) || BitWidth(type) < 16) return 0;
  return BitWidth(type) == 16 ? kShortMarkCount : kLongMarkCount;
}

Tensor ToMarks(Tensor numbers, ElementType type) {
  if (BitWidth(type) > 16) return Convert(numbers, type);
  return Bitcast(Convert(numbers + kFirstShortMark, ElementType::kU16), type);
}

Tensor FromMarks(Tensor marks) {
  if (BitWidth(marks.type()) > 16) return Convert(marks, ElementType::kI32);
  return Convert(Bitcast(marks, ElementType::kU16), ElementType::kI32) - kFirstShortMark;
}

bool CanMark(const ScatterRows& rows, ElementType type) {
  return rows.width() <= kMaxMarkedWidth && rows.count() <= MarkCount(type);
}

Tensors ScatterWide(const WideTotals& wide, const Tensors& arrays, Tensor starts,
                    const Tensors& updates, const Attributes& attrs) {
  return Emit(Opcode::kScatter, Join(Join(wide.Widen(arrays), {starts}), wide.Widen(updates)),
              attrs, {wide.reducer()});
}

// For each row, one of those that go to the same place, or none if it goes nowhere. Each row marks
// its place in the array, where its total will go anyway, and reads which mark has stayed. So the
// array serves as a table that needs neither memory nor clearing.
Tensor FindEqualsByMarking(Tensor& array, const ScatterLayout& layout, const ScatterRows& rows,
                           const Attributes& attrs) {
  const Tensor marks = ToMarks(rows.Numbers(*array.builder), array.type());
  array = Overwrite(array, layout.starts(), rows.ToUpdates(marks), attrs);
  const Tensor stayed = FromMarks(rows.FirstOfEach(layout.Gather(array)));
  const Tensor applies = Lt(rows.Places(layout), static_cast<double>(array.shape().elements()));
  return Select(applies, stayed, SplatLike(stayed, -1));
}

// Each row starts as the elements that it goes to. One of those that go to one place collects
// their updates, and then all of them write its total.
Tensors ScatterThroughRows(const WideTotals& wide, const ScatterLayout& layout,
                           const ScatterRows& rows, const Attributes& attrs) {
  Tensors arrays = layout.arrays();
  const Tensor collectors = CanMark(rows, arrays[0].type())
                                ? FindEqualsByMarking(arrays[0], layout, rows, attrs)
                                : FindFirstEquals(rows.Places(layout));
  const Tensors totals = ScatterWide(
      wide, Each(layout.arrays(), [&](Tensor x) { return rows.From(layout.Gather(x)); }),
      collectors, Each(layout.updates(), [&](Tensor x) { return rows.From(x); }),
      PicksAlongFirstAxis(2));
  Tensors results = wide.Narrow(Each(totals, [&](Tensor x) { return rows.Take(x, collectors); }));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Overwrite(arrays[i], layout.starts(), rows.ToUpdates(results[i]), attrs);
  }
  return results;
}

// Only a sum into one real array is taken in blocks.
Tensor SumComponentsApart(const ScatterLayout& layout, const Attributes& attrs, Opcode opcode) {
  const Region sum = MakeReducer(*layout.starts().builder, opcode, ElementType::kF32);
  const auto scatter = [&](Tensor (*component)(Tensor)) {
    const Tensors operands = {component(layout.arrays()[0]), layout.starts(),
                              component(layout.updates()[0])};
    return Emit(Opcode::kScatter, operands, attrs, {sum})[0];
  };
  return Apply(Opcode::kComplex, {scatter(RealPart), scatter(ImaginaryPart)});
}

}  // namespace

Tensors EmitWideScatter(const Tensors& operands, const Attributes& attrs, const Region& combiner) {
  const ScatterLayout layout(operands, attrs);
  const int64_t terms = ReductionSize(
      {Opcode::kScatter, ToValues(operands), ShapesOf(ToValues(layout.arrays())), attrs});
  if (terms <= 1 || attrs.Bool(Attr::kUniqueIndices) || operands.back().shape().elements() == 0) {
    return Emit(Opcode::kScatter, operands, attrs, {combiner});
  }
  if (terms > kMaxScatteredChain && layout.arrays().size() == 1 &&
      IsSumOf(ElementType::kC64, *combiner)) {
    return {SumComponentsApart(layout, attrs, combiner->results[0].op->opcode)};
  }
  const WideTotals wide(*operands[0].builder, combiner, terms + 1);
  const ScatterRows rows(layout);
  const int64_t cost_of_row = CanMark(rows, operands[0].type()) ? kCostOfMark : kCostOfPosition;
  const bool updates_are_few =
      kCostOfUpdate * operands.back().shape().elements() + cost_of_row * rows.count() <
      operands[0].shape().elements();
  if (wide.differs() && updates_are_few && rows.count() <= INT32_MAX) {
    return ScatterThroughRows(wide, layout, rows, attrs);
  }
  return wide.Narrow(ScatterWide(wide, layout.arrays(), layout.starts(), layout.updates(), attrs));
}

}  // namespace tenon
