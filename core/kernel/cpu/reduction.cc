// Reductions, windows and small products. Vectors run either across results, each lane summing one
// in order, or along the reduced axes, with the lanes combined at the end.
#include "core/kernel/emit/reduction.h"

#include <algorithm>
#include <optional>

#include "core/ir/reducer.h"
#include "core/ir/storage.h"
#include "core/kernel/cpu/lanes.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/totals.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/choice.h"
#include "core/target/products.h"

namespace tenon::cpu {
namespace {

// Independent accumulators that hide the latency of an add.
constexpr int kAccumulators = 4;
// A streamed reduction reads this many rows at once, and at most this many elements of each.
constexpr int64_t kStreamedRows = 8;
constexpr int64_t kStreamedColumns = 2048;
// Rows of up to so many vectors have their lanes combined together.
constexpr int64_t kMaxShortRowVectors = 48;
constexpr int64_t kMaxTotalsOfShortRows = 4;

int64_t MaxUnrolledSteps(const Nest& nest) {
  return std::clamp<int64_t>(128 / std::ssize(nest.region.ops), 1, kMaxUnrolledTerms);
}

// Among the reduced axes.
std::optional<Limit> LimitOfTerms(Nest& nest) {
  const std::optional<Limit> limit = LimitOfHero(nest);
  return limit ? limit->After(nest.hero->shape().rank()) : std::nullopt;
}

// The more instructions a term takes, the fewer loads a processor has under way by itself. A plain
// sum has enough, and prefetching only slows it. Weights that must be decoded gain even if they are
// small, since a model's do not all fit the cache.
int64_t LeastPrefetchedElements(const Nest& nest, const Reducer& reducer) {
  constexpr int64_t kMinUncachedBytes = 16 << 20, kMinWeights = 64 << 10;
  const Op& op = *nest.hero;
  const Value terms = op.operands[reducer.StreamedOperand()];
  const bool is_stored = BeforeReshapes(terms).op->opcode == Opcode::kParameter;
  if (IsProduct(op) && !is_stored && terms.shape().elements() >= kMinWeights)
    return terms.shape().elements() / kNibblesPerWord;
  const bool is_plain_sum =
      IsProduct(op) ? reducer.rows() == 1 : SimpleReducer(*op.regions[0]) == Opcode::kAdd;
  return is_plain_sum || terms.shape().bytes() < kMinUncachedBytes ? INT64_MAX
                                                                   : terms.shape().elements();
}

// A last partial vector steps back to be whole, and only its new lanes count.
Regs TotalsInLanes(Nest& nest, Reducer& reducer, const Indices& out, const VectorAxes& axes) {
  // That vector must not be loaded ahead of the others, out of memory's order.
  std::optional<Code::StableLoads> in_order;
  if (reducer.rows() > 1) in_order.emplace(nest.emitter.code);
  IndexMath& math = nest.emitter.math;
  const auto merged = std::span(reducer.space()).subspan(axes.begin, axes.end - axes.begin);
  const Totals totals(reducer.Initial(), axes.lanes);
  const auto accumulate = [&](Indices at, int lanes) {
    const Index lane = math.Lane(axes.lanes);
    if (lanes < axes.lanes) {
      std::ranges::copy(math.Unflatten(lane + (Product(merged) - axes.lanes), merged),
                        at.begin() + axes.begin);
    }
    const Regs before = totals.Get();
    totals.Set(SelectEach(math.IsWithin(lane, {axes.lanes - lanes, axes.lanes}),
                          reducer.Accumulate(before, out, at), before));
  };
  nest.evaluator.FetchAheadInArraysOf(
      nest.emitter.is_trial ? INT64_MAX : LeastPrefetchedElements(nest, reducer));
  ForEachIndex(nest.emitter, reducer.space(), axes,
               {.max_unrolled = MaxUnrolledSteps(nest) / 4, .limit = LimitOfTerms(nest)},
               accumulate);
  nest.evaluator.FetchAheadInArraysOf(INT64_MAX);
  return totals.Get();
}

// A lane may get all the huge terms of one sign. So a sum that is not finite is taken once more, by
// the same code, with its terms scaled down.
Reg SumWithinRange(Nest& nest, Reducer& reducer, int lanes, const std::function<Reg()>& sum) {
  Code& code = nest.emitter.code;
  const auto is_not_finite = [](Reg x) { return Ne(x - x, 0); };
  const Reg one = code.Number(reducer.total_type(), 1);
  const Reg scale = code.Variable(one);
  const Reg latest = code.Variable(code.Widen(one, lanes));
  const Reg unscaled = code.Variable(code.Widen(one, lanes));
  code.Loop([&] {
    const Reg used = code.Get(scale);
    reducer.ScaleTerms(used);
    const Reg total = sum();
    code.Set(latest, total);
    code.BreakIf(Lt(used, one));
    code.Set(unscaled, total);
    code.BreakIf(Not(AnyLane(is_not_finite(total))));
    code.Set(scale, ConstantLike(one, reducer.SafeScale()));
  });
  const Reg first = code.Get(unscaled);
  return Select(is_not_finite(first), code.Get(latest) * (1 / reducer.SafeScale()), first);
}

Regs ReduceAlongVectors(Nest& nest, Reducer& reducer, const Indices& out, const VectorAxes& axes) {
  return reducer.CombineLanes(TotalsInLanes(nest, reducer, out, axes), axes.lanes);
}

Regs SumAlongVectors(Nest& nest, Reducer& reducer, const Indices& out, const VectorAxes& axes) {
  return {SumWithinRange(nest, reducer, 1,
                         [&] { return ReduceAlongVectors(nest, reducer, out, axes)[0]; })};
}

// Keeps the terms in order: each lane takes a stretch of them, starting from its first.
Regs ReduceStretches(Nest& nest, Reducer& reducer, const Indices& out, const VectorAxes& axes) {
  IndexMath& math = nest.emitter.math;
  const int lanes = axes.lanes;
  const int64_t depth = Product(reducer.space());
  const int64_t stretch = depth / lanes;
  const Regs stretches = reducer.Fold(
      out, lanes, stretch, [&](const Index& step) { return math.Lane(lanes) * stretch + step; });
  const Totals totals(reducer.Combine(reducer.Initial(), reducer.CombineLanes(stretches, lanes)),
                      1);
  nest.emitter.For(stretch * lanes, depth, [&](const Index& step) {
    totals.Set(reducer.Accumulate(totals.Get(), out, math.Unflatten(step, reducer.space())));
  });
  return totals.Get();
}

// ReduceAlongVectors, SumAlongVectors or ReduceStretches.
using ReduceOne = Regs (*)(Nest&, Reducer&, const Indices& out, const VectorAxes&);

Schedule AlongReducedAxes(const VectorAxes& axes, ReduceOne reduce) {
  return [=](Nest& nest) {
    return ForEachIndex(nest.emitter, Reducer(nest).ResultDims(), {},
                        {.max_tasks = nest.max_tasks, .limit = InnerLimitOfResults(nest)},
                        [&](const Indices& inner, int) {
                          Reducer reducer(nest, axes.lanes);
                          const Indices out = nest.Whole(inner);
                          reducer.Store(out, reduce(nest, reducer, out, axes));
                        });
  };
}

// Reduces a vector of neighbouring results, each along its own terms. Combining the lanes of all of
// them together takes a fraction of the work, and the epilogue gets whole vectors.
Regs ReduceShortRows(Nest& nest, Reducer& reducer, const VectorAxes& along, int count,
                     const std::function<Indices(const Index& row)>& result_of) {
  Emitter& emitter = nest.emitter;
  const int side = nest.NativeLanes();
  const ElementType type = reducer.total_type();
  const auto combine = [&](Reg a, Reg b) { return reducer.Combine({a}, {b})[0]; };
  const Memory squares = emitter.Scratch(type, reducer.rows() * side * side);
  const auto place = [&](int64_t total, const Index& row) {
    return (row + total * side) * side + emitter.math.Lane(side);
  };
  emitter.For(0, count, [&](const Index& row) {
    const Regs wide = TotalsInLanes(nest, reducer, result_of(row), along);
    for (int64_t i = 0; i < reducer.rows(); ++i) {
      Reg total = wide[i];
      while (total.lanes > side) {
        const int half = total.lanes / 2;
        total = combine(emitter.code.Lanes(total, 0, half), emitter.code.Lanes(total, half, half));
      }
      emitter.Store(squares, type, place(i, row), total);
    }
  });
  Regs totals;
  for (int64_t i = 0; i < reducer.rows(); ++i) {
    Regs rows;
    for (int row = 0; row < side; ++row)
      rows.push_back(emitter.LoadInOrder(squares, type, place(i, std::min(row, count - 1))));
    totals.push_back(emitter.code.Lanes(CombineEachVector(rows, combine), 0, count));
  }
  return totals;
}

int64_t EmitShortRows(Nest& nest, const VectorAxes& along, bool guards) {
  IndexMath& math = nest.emitter.math;
  const int side = nest.NativeLanes();
  const Dims dims = Reducer(nest).ResultDims();
  LoopOptions options = nest.Options();
  options.max_unrolled = 1;
  options.limit = InnerLimitOfResults(nest);
  // The axes from this one on run as one.
  const int merged = options.limit ? static_cast<int>(options.limit->axis) : 0;
  const Dims rest(dims.begin() + merged, dims.end());
  if (options.limit) options.limit->count = options.limit->count * (Product(rest) / rest[0]);
  const auto reduce_rows = [&](const Indices& at, int lanes) {
    Reducer reducer(nest, side);
    const auto result_of = [&](const Index& row) {
      return nest.Whole(Join(Indices(at.begin(), at.end() - 1),
                             math.Unflatten(at.back() - math.Lane(lanes) + row, rest)));
    };
    const auto reduce = [&] { return ReduceShortRows(nest, reducer, along, lanes, result_of); };
    reducer.Store(result_of(math.Lane(lanes)),
                  guards ? Regs{SumWithinRange(nest, reducer, lanes, [&] { return reduce()[0]; })}
                         : reduce());
  };
  return ForEachIndex(nest.emitter,
                      Join(Dims(dims.begin(), dims.begin() + merged), {Product(rest)}),
                      {merged, merged + 1, side}, options, reduce_rows);
}

std::optional<Candidate> ShortRowsCandidate(Nest& nest, const Reducer& reducer, int registers) {
  const Dims& space = reducer.space();
  const int side = nest.NativeLanes();
  const int64_t depth = Product(space);
  const int64_t least_results = nest.row.block > 0 ? side : 2 * side;
  if (depth < side || depth > kMaxShortRowVectors * side ||
      Product(reducer.ResultDims()) < least_results || nest.is_brief ||
      reducer.rows() > kMaxTotalsOfShortRows || LimitOfTerms(nest)) {
    return std::nullopt;
  }
  const int wide = IsProduct(*nest.hero) && registers == kAccumulators &&
                           depth % (int64_t{registers} * side) == 0
                       ? registers
                       : 2;
  const int lanes = depth >= 8 * int64_t{side} ? std::min(wide * side, TENON_MAX_LANES) : side;
  const VectorAxes along = {0, static_cast<int>(space.size()), lanes};
  const bool guards = MayCancelHugeTerms(*nest.hero);
  return Candidate{[=](Nest& each) { return EmitShortRows(each, along, false); }, true,
                   [=](Nest& each) { return EmitShortRows(each, along, guards); }};
}

int64_t EmitAcrossResults(Nest& nest, const VectorAxes& axes) {
  Reducer reducer(nest);
  const LoopOptions inner_options = {.max_unrolled = MaxUnrolledSteps(nest),
                                     .limit = LimitOfTerms(nest)};
  LoopOptions options = nest.Options();
  options.limit = InnerLimitOfResults(nest);
  options.max_unrolled = MaxUnrolledSteps(nest) / Product(reducer.space());
  const auto reduce = [&](const Indices& inner, int lanes) {
    const Indices out = nest.Whole(inner);
    if (reducer.NeedsBlocks(Product(reducer.space()))) {
      return reducer.Store(out, reducer.ReduceInBlocks(out, lanes));
    }
    const Totals totals(reducer.Initial(), lanes);
    ForEachIndex(nest.emitter, reducer.space(), {}, inner_options, [&](const Indices& at, int) {
      totals.Set(reducer.Accumulate(totals.Get(), out, at));
    });
    reducer.Store(out, totals.Get());
  };
  return ForEachIndex(nest.emitter, reducer.ResultDims(), axes, options, reduce);
}

// For a large matrix reduced down its columns: reads it in memory order, a few rows at a time, and
// keeps the totals of a chunk of columns in scratch.
class StreamedColumns {
 public:
  StreamedColumns(Nest& nest, const VectorAxes& axes)
      : nest_(nest),
        emitter_(nest.emitter),
        reducer_(nest, kStreamedRows),
        type_(reducer_.total_type()),
        dims_(reducer_.ResultDims()),
        merged_(dims_.begin() + axes.begin, dims_.end()),
        columns_{Product(merged_), axes.lanes} {
    dims_.resize(axes.begin);
  }

  int64_t Emit() {
    const int64_t tasks = std::min<int64_t>(nest_.max_tasks, emitter_.target.parallel_units);
    const int64_t chunks = std::min(
        columns_.steps(),
        RoundUp(CeilDiv(columns_.extent, kStreamedColumns), CeilDiv(tasks, Product(dims_))));
    // A cache line between the rows of totals keeps them from sharing a set.
    row_stride_ = CeilDiv(columns_.steps(), chunks) * columns_.lanes + 16;
    const Memory scratch = emitter_.Scratch(type_, reducer_.rows() * row_stride_);
    return ForEachIndex(emitter_, Join(dims_, {chunks}), {}, {.max_tasks = nest_.max_tasks},
                        [&](const Indices& indices, int) {
                          leading_.assign(indices.begin(), indices.end() - 1);
                          steps_ = Share(emitter_, columns_.steps(), indices.back(), chunks);
                          totals_ = {scratch.handle, steps_.begin * -columns_.lanes};
                          EmitChunk();
                        });
  }

 private:
  void EmitChunk() {
    const int64_t rows = Product(reducer_.space());
    ForEachColumn([&](const Index& column, const Indices& out) {
      SetTotals(column, SumRows(out, 0, rows % kStreamedRows));
    });
    Interval blocks = {0, rows / kStreamedRows};
    if (const std::optional<Limit> limit = LimitOfTerms(nest_);
        limit && reducer_.space()[limit->axis] == rows)
      blocks = Limited(emitter_, blocks, limit->count, kStreamedRows);
    emitter_.For(0, blocks.end, [&](const Index& block) {
      ForEachColumn([&](const Index& column, const Indices& out) {
        const Regs part = SumRows(out, block * kStreamedRows + rows % kStreamedRows, kStreamedRows);
        Regs totals;
        for (int64_t i = 0; i < reducer_.rows(); ++i) totals.push_back(Total(i, column));
        SetTotals(column, reducer_.Combine(totals, part));
      });
    });
    emitter_.For(0, reducer_.rows(), [&](const Index& i) {
      ForEachColumn([&](const Index& column, const Indices& out) {
        reducer_.StoreRow(out, i, Total(i, column));
      });
    });
  }

  Reg Total(const Index& i, const Index& column) {
    return emitter_.LoadInOrder(totals_, type_, i * row_stride_ + column);
  }

  void SetTotals(const Index& column, const Regs& totals) {
    for (int64_t i = 0; i < std::ssize(totals); ++i)
      emitter_.Store(totals_, type_, i * row_stride_ + column, totals[i]);
  }

  void ForEachColumn(const std::function<void(const Index&, const Indices&)>& body) {
    columns_.Run(emitter_, steps_, [&](const Index& first, int lanes) {
      const Index column = first + emitter_.math.Lane(lanes);
      body(column, nest_.Whole(Join(leading_, emitter_.math.Unflatten(column, merged_))));
    });
  }

  Regs SumRows(const Indices& out, const Index& first, int64_t count) {
    const Totals sum(reducer_.Initial(),
                     emitter_.math.LanesOf(emitter_.math.Flatten(out, nest_.hero->shape().dims)));
    emitter_.Repeat(count, count <= MaxUnrolledSteps(nest_), [&](const Index& row) {
      sum.Set(reducer_.Accumulate(sum.Get(), out,
                                  emitter_.math.Unflatten(first + row, reducer_.space())));
    });
    return sum.Get();
  }

  Nest& nest_;
  Emitter& emitter_;
  Reducer reducer_;
  const ElementType type_;
  Dims dims_;  // Those before the columns.
  const Dims merged_;
  const VectorLoop columns_;
  Indices leading_;
  Interval steps_;
  Memory totals_;
  int64_t row_stride_ = 0;
};

}  // namespace

int64_t EmitReduction(Nest& nest) {
  const Op& op = *nest.hero;
  const Reducer reducer(nest);
  const Dims dims = reducer.ResultDims();
  const Dims& space = reducer.space();
  const int64_t depth = Product(space);
  // A step of four registers also takes a whole word of packed 4-bit weights.
  const bool is_light =
      nest.region.ops.size() <= (IsProduct(op) ? 32 : 12) && op.result_count() == 1;
  int registers = op.shape().elements() * depth < 4096 ? 1 : is_light ? kAccumulators : 2;
  // The totals of all rows must fit the registers, beside the terms.
  while (registers > 1 && (reducer.rows() + 1) * registers >= nest.emitter.target.vector_registers)
    registers /= 2;

  std::vector<Candidate> candidates;
  for (VectorAxes axes : VectorChoices(dims, nest.NativeLanes(), InnerLimitOfResults(nest))) {
    const int64_t extent = ExtentOf(dims, axes);
    if (axes.lanes > 1) {
      const int64_t last = dims[axes.end - 1];
      axes.lanes = nest.LanesForExtent(last >= nest.NativeLanes() ? last : extent, registers);
    }
    const bool streams = StartsFromIdentity(op) && axes.end == std::ssize(dims) &&
                         extent > axes.lanes && depth >= 64 && axes.lanes > 1 &&
                         !InnerLimitOfResults(nest);
    if (const std::optional<VectorAxes> inner = WithMargins(nest, dims, axes)) {
      candidates.push_back({[=](Nest& each) { return EmitAcrossResults(each, *inner); }, false});
    }
    candidates.push_back({[=](Nest& each) { return EmitAcrossResults(each, axes); },
                          extent % nest.NativeLanes() == 0});
    if (streams) {
      candidates.back().refined = [=](Nest& each) { return StreamedColumns(each, axes).Emit(); };
    }
  }
  // A window's reducer may depend on the order, as that of select_and_scatter does.
  if (op.opcode == Opcode::kReduceWindow || nest.NativeLanes() == 1 || depth == 1) {
    return EmitCheapest(nest, candidates);
  }
  if (!StartsFromIdentity(op)) {
    const VectorAxes stretches{.lanes =
                                   static_cast<int>(std::min<int64_t>(nest.NativeLanes(), depth))};
    candidates.push_back({AlongReducedAxes(stretches, ReduceStretches), true});
    return EmitCheapest(nest, candidates);
  }
  if (auto rows = ShortRowsCandidate(nest, reducer, registers))
    candidates.push_back(*std::move(rows));
  for (VectorAxes axes : VectorChoices(space, nest.NativeLanes(), LimitOfTerms(nest))) {
    axes.lanes = nest.LanesForExtent(ExtentOf(space, axes), registers);
    candidates.push_back(
        {AlongReducedAxes(axes, ReduceAlongVectors), FillsVectors(nest, space, axes)});
    if (MayCancelHugeTerms(op)) candidates.back().refined = AlongReducedAxes(axes, SumAlongVectors);
  }
  return EmitCheapest(nest, candidates);
}

int64_t EmitFewRows(Nest& nest) { return EmitReduction(nest); }

}  // namespace tenon::cpu
