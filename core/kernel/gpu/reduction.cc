// Reductions, windows and small products. The terms of a result are dealt to several threads, its
// slices. Neighbouring threads are either slices of one result or belong to neighbouring results,
// whichever reads neighbouring memory.
#include "core/kernel/emit/reduction.h"

#include <algorithm>

#include "core/kernel/emit/totals.h"
#include "core/kernel/gpu/nest.h"
#include "core/kernel/gpu/probe.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {
namespace {

// More totals than this might not fit in shared memory.
constexpr int kMaxSharedTotals = 8;

struct ThreadLayout {
  int64_t columns = 1;  // Neighbouring threads that belong to different results.
  int64_t slices = 1;
  int result_lanes = 1;
  int term_lanes = 1;
};

class Planner {
 public:
  explicit Planner(Nest& nest)
      : nest_(nest),
        op_(*nest.hero),
        tuning_(nest.emitter.target.tuning),
        dims_(nest.Inner(op_.shape().dims)),
        space_(Reducer(nest).space()),
        results_(Product(dims_)),
        depth_(Product(space_)),
        subgroup_(nest.emitter.target.subgroup_size),
        max_width_(op_.result_count() <= kMaxSharedTotals
                       ? nest.threads.max_width()
                       : std::min(nest.threads.max_width(), subgroup_)) {}

  ThreadLayout Choose() const {
    // A window's reducer may depend on the order, as that of select_and_scatter does.
    const bool is_ordered = op_.opcode == Opcode::kReduceWindow && !Commutes(op_);
    if (is_ordered || depth_ <= tuning_.max_lone_terms) return {.result_lanes = ResultLanes(1)};
    return RunsAlongTerms() ? AlongTerms() : AcrossResults();
  }

 private:
  static void Touch(Probe& probe, const Indices& out, const Indices& at) {
    Reducer reducer(probe.body());
    reducer.Accumulate(reducer.Initial(), probe.body().Whole(out), at);
  }

  bool RunsAlongTerms() const {
    if (results_ == 1) return true;
    Probe probe(nest_);
    const Indices out = probe.Any(dims_);
    const Indices at = probe.Any(space_);
    Touch(probe, out, at);
    return probe.CostAlong(at[LastLongAxis(space_)]) < probe.CostAlong(out[LastLongAxis(dims_)]);
  }

  // The most lanes, along the results or along the terms, that leave `least_steps` whole vectors.
  int ContiguousLanes(bool along_terms, int64_t least_steps) const {
    const int64_t extent = along_terms ? depth_ : results_;
    for (int lanes = op_.result_count() > 2 ? 1 : WidestLanes(nest_); lanes > 1; lanes /= 2) {
      if (extent % lanes != 0 || extent / lanes < least_steps) continue;
      Probe probe(nest_);
      IndexMath& math = probe.body().emitter.math;
      const Indices out = math.Unflatten(probe.AnyVector(results_, along_terms ? 1 : lanes), dims_);
      Touch(probe, out, math.Unflatten(probe.AnyVector(depth_, along_terms ? lanes : 1), space_));
      if (probe.IsContiguous()) return lanes;
    }
    return 1;
  }

  // Vectors of totals pass through shared memory, which has room for four lanes of one total.
  int ResultLanes(int64_t slices) const {
    if (op_.result_count() > 1) return 1;
    const int64_t least_threads = CeilDiv(nest_.threads.available(), 2 * slices);
    return std::min(4, ContiguousLanes(/*along_terms=*/false, std::max(least_threads, subgroup_)));
  }

  ThreadLayout AlongTerms() const {
    const int lanes =
        !Commutes(op_) ? 1 : ContiguousLanes(/*along_terms=*/true, std::min(max_width_, subgroup_));
    const int64_t steps = depth_ / lanes;
    // Fewer slices save exchanges, but too few would not read whole sectors.
    const int64_t fewest = std::min(subgroup_, PowerBelow(steps / 4));
    int64_t slices = std::min(max_width_, PowerBelow(steps));
    while (slices > fewest && results_ * slices > nest_.threads.available() &&
           2 * steps / slices <= tuning_.max_chained_steps) {
      slices /= 2;
    }
    return {.slices = slices, .term_lanes = lanes};
  }

  ThreadLayout AcrossResults() const {
    const int64_t columns = std::min({subgroup_, PowerAbove(results_), max_width_});
    int64_t slices = std::min(max_width_ / columns, PowerBelow(depth_ / 4));
    const int lanes = ResultLanes(slices);
    while (slices > 1 && results_ / lanes * slices > 2 * nest_.threads.available() &&
           2 * depth_ / slices <= tuning_.max_chained_steps) {
      slices /= 2;
    }
    return {.columns = slices > 1 ? columns : 1, .slices = slices, .result_lanes = lanes};
  }

  const Nest& nest_;
  const Op& op_;
  const Tuning& tuning_;
  const Dims dims_;
  const Dims space_;
  const int64_t results_;
  const int64_t depth_;
  const int64_t subgroup_;
  const int64_t max_width_;
};

class SlicedReduction {
 public:
  SlicedReduction(Nest& nest, const ThreadLayout& layout)
      : nest_(nest),
        emitter_(nest.emitter),
        math_(emitter_.math),
        layout_(layout),
        reducer_(nest, layout.slices * layout.term_lanes),
        dims_(nest.Inner(nest.hero->shape().dims)),
        vectors_(Product(dims_) / layout.result_lanes),
        steps_(Product(reducer_.space()) / layout.term_lanes),
        max_unrolled_(std::clamp<int64_t>(
            256 / (std::ssize(nest.region.ops) * layout.term_lanes * layout.result_lanes), 1, 16)) {
  }

  void Emit() {
    // A thread may get all the huge terms of one sign, and cannot ask the others to start again.
    if (layout_.slices * layout_.term_lanes > 1 && MayCancelHugeTerms(*nest_.hero)) {
      reducer_.KeepScaledTotal();
    }
    if (layout_.slices == 1) {
      return nest_.threads.ForEach(vectors_, [&](const Index& vector) { EmitAlone(Out(vector)); });
    }
    nest_.threads.ForEachItem(CeilDiv(vectors_, layout_.columns), layout_.columns * layout_.slices,
                              [&](const Index& item, const Team& team) { EmitSlices(item, team); });
  }

 private:
  Indices Out(const Index& vector) {
    const Index position = vector * layout_.result_lanes + math_.Lane(layout_.result_lanes);
    return nest_.Whole(math_.Unflatten(position, dims_));
  }

  Indices At(const Index& step) {
    return math_.Unflatten(step * layout_.term_lanes + math_.Lane(layout_.term_lanes),
                           reducer_.space());
  }

  void EmitAlone(const Indices& out) {
    if (layout_.term_lanes > 1) return reducer_.Store(out, WithInitial(SumSlice(out, 0)));
    if (reducer_.NeedsBlocks(steps_)) {
      return reducer_.Store(out, reducer_.ReduceInBlocks(out, layout_.result_lanes));
    }
    const Totals totals(reducer_.Initial(), layout_.result_lanes);
    ForEachTerm({},
                [&](const Indices& at) { totals.Set(reducer_.Accumulate(totals.Get(), out, at)); });
    reducer_.Store(out, totals.Get());
  }

  // Nested loops, which need no division.
  void ForEachTerm(const Indices& leading, const std::function<void(const Indices&)>& body) {
    const std::span<const int64_t> rest = std::span(reducer_.space()).subspan(leading.size());
    if (rest.empty()) return body(leading);
    emitter_.Repeat(rest[0], Product(rest) <= max_unrolled_,
                    [&](const Index& index) { ForEachTerm(Join(leading, {index}), body); });
  }

  void EmitSlices(const Index& item, const Team& team) {
    const std::pair<Index, Index> place = math_.DivMod(team.member, layout_.columns);
    const Index vector = item * layout_.columns + place.second;
    const Indices out = Out(math_.Clamp(vector, {0, vectors_ - 1}));
    const Regs totals = nest_.threads.group().CombineAcross(
        team, layout_.columns, SumSlice(out, place.first),
        [&](const Regs& a, const Regs& b) { return reducer_.Combine(a, b); });
    emitter_.code.If(team.is_active & math_.IsWithin(place.first, {0, 0}) &
                         math_.IsWithin(vector, {0, vectors_ - 1}),
                     [&] { reducer_.Store(out, WithInitial(totals)); });
  }

  // Without an identity, a slice starts from its first term.
  Regs SumSlice(const Indices& out, const Index& slice) {
    if (!Commutes(*nest_.hero)) return SumStretch(out, slice);
    const int64_t first = StartsFromIdentity(*nest_.hero) ? 0 : 1;
    const Totals totals(first == 0 ? reducer_.Initial() : reducer_.Elements(out, At(slice)),
                        layout_.result_lanes * layout_.term_lanes);
    const auto add = [&](const Index& step) {
      totals.Set(reducer_.Accumulate(totals.Get(), out, At(step)));
    };
    const int64_t rounds = steps_ / layout_.slices;
    emitter_.Repeat(rounds - first, rounds <= max_unrolled_,
                    [&](const Index& round) { add((round + first) * layout_.slices + slice); });
    const Index last = slice + rounds * layout_.slices;
    emitter_.code.If(math_.IsWithin(last, {0, steps_ - 1}),
                     [&] { add(math_.Clamp(last, {0, steps_ - 1})); });
    return reducer_.CombineLanes(totals.Get(), layout_.term_lanes);
  }

  // Where the order matters, a slice's terms are consecutive.
  Regs SumStretch(const Indices& out, const Index& slice) {
    const Index begin = math_.DivMod(slice * steps_, layout_.slices).first;
    // Some slices have one term more than the least.
    const int64_t least = steps_ / layout_.slices;
    const int64_t folded = reducer_.NeedsBlocks(least) ? least : 1;
    const Totals totals(reducer_.Fold(out, layout_.result_lanes, folded,
                                      [&](const Index& step) { return begin + step; }),
                        layout_.result_lanes);
    emitter_.For(
        begin + folded, math_.DivMod((slice + 1) * steps_, layout_.slices).first,
        [&](const Index& step) { totals.Set(reducer_.Accumulate(totals.Get(), out, At(step))); });
    return totals.Get();
  }

  Regs WithInitial(const Regs& totals) {
    return StartsFromIdentity(*nest_.hero) ? totals : reducer_.Combine(reducer_.Initial(), totals);
  }

  Nest& nest_;
  Emitter& emitter_;
  IndexMath& math_;
  const ThreadLayout layout_;
  Reducer reducer_;
  const Dims dims_;
  const int64_t vectors_;  // Of results.
  const int64_t steps_;    // Vectors of one result's terms.
  const int64_t max_unrolled_;
};

}  // namespace

void EmitReduction(Nest& nest) { SlicedReduction(nest, Planner(nest).Choose()).Emit(); }

}  // namespace tenon::gpu
