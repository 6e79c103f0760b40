// Applies a scatter's updates in order. Tasks share the axes along which no updates meet. Without
// any, each owns some of the array, and picks its own updates from all of them.
#include <algorithm>
#include <ranges>

#include "core/kernel/cpu/lanes.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/updates.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/accuracy.h"

namespace tenon::cpu {
namespace {

// Wide windows are dealt to their owners in runs of this many, so that skew evens out.
constexpr int64_t kOwnedRun = 16;
// From so many windows on, their places are found in vectors, for a block at a time.
constexpr int64_t kMinStagedWindows = 64;
constexpr int64_t kStagedBlock = 1024;
// From so many on, a block of single elements whose places ascend is applied in several streams.
constexpr int64_t kMinStreamedWindows = 8192;
constexpr int kStreams = 4;
// Updates that take more work are computed in vectors.
constexpr double kMaxScalarWork = 10;
// Whether narrow windows come in clusters is judged by so many pairs, this far apart.
constexpr int64_t kSampledPairs = 16;
constexpr int64_t kPairDistance = 7;

// Each axis of the updates is of one of three kinds.
struct UpdateAxes {
  Dims apart;   // Its updates never meet, and tasks share it.
  Dims steps;   // It counts windows that may meet.
  Dims window;  // The rest.
};

// A window's axis that lies outside those of the starts is taken apart too, so that each pass over
// the starts stays within one row of the array.
UpdateAxes SortAxes(const Op& op, const Loops& loops) {
  const Dims& indexed = op.attrs.Ints(Attr::kStartIndexMap);
  const bool has_many_steps = ReductionSize(op) >= kMinStagedWindows && !indexed.empty();
  UpdateAxes axes;
  for (int64_t axis = 0; axis < op.operands.back().rank(); ++axis) {
    const Loop& loop = loops[axis];
    if (loop.role == Loop::Role::kReduced) {
      axes.steps.push_back(axis);
      continue;
    }
    const bool is_apart = !Contains(op.attrs.Ints(Attr::kOffsetDims), axis) ||
                          (has_many_steps && loop.WalkOf(0)->axis < std::ranges::min(indexed));
    (is_apart ? axes.apart : axes.window).push_back(axis);
  }
  return axes;
}

// Of the ops in the fusion that compute an element of the updates.
double WorkOfUpdate(const Graph& region, const Op& scatter) {
  std::vector<bool> is_needed(region.ops.size());
  for (const Value updates : std::span(scatter.operands).last(scatter.result_count())) {
    is_needed[updates.op->id] = true;
  }
  double work = 0;
  for (const auto& op : std::views::reverse(region.ops)) {
    if (!is_needed[op->id]) continue;
    work += ElementWork(*op);
    for (const Value operand : op->operands) is_needed[operand.op->id] = true;
  }
  return work;
}

class ScatterSchedule {
 public:
  ScatterSchedule(Nest& nest, bool sums_in_blocks)
      : nest_(nest),
        emitter_(nest.emitter),
        code_(emitter_.code),
        math_(emitter_.math),
        op_(*nest.hero),
        scatter_(nest),
        axes_(SortAxes(op_, nest.evaluator.LoopsFor(op_))),
        step_dims_(Pick(op_.operands.back().dims(), axes_.steps)),
        window_dims_(Pick(op_.operands.back().dims(), axes_.window)),
        count_(Product(step_dims_)),
        size_(op_.shape().elements()),
        place_type_(size_ <= INT32_MAX ? ElementType::kI32 : ElementType::kI64),
        is_wide_(Product(window_dims_) >= emitter_.target.tuning.min_shared_window),
        sums_in_blocks_(sums_in_blocks) {}

  int64_t Emit() {
    const Dims apart = Pick(op_.operands.back().dims(), axes_.apart);
    if (scatter_.WindowsMeetWholly() && (is_wide_ || count_ >= kStagedBlock)) {
      const int64_t threads = std::min<int64_t>(nest_.max_tasks, emitter_.target.parallel_units);
      owners_ = Product(apart) == 1 || is_wide_ ? CeilDiv(threads, Product(apart)) : 1;
    }
    return ForEachIndex(emitter_, Join(apart, {owners_}), {}, {.max_tasks = nest_.max_tasks},
                        [&](const Indices& indices, int) {
                          apart_.assign(indices.begin(), indices.end() - 1);
                          owner_ = Cast(math_.ToReg(indices.back()), place_type_);
                          if (owners_ > 1 && !is_wide_) ChooseOwnedRange();
                          EmitSteps();
                        });
  }

 private:
  using Visitor = std::function<void(const Index& position, const Indices& in_window)>;

  using PlacedUpdate = std::function<void(const Index& step, Reg place)>;

  // Where a window's first element goes, and whether this task is to put it there.
  struct Destination {
    Index origin;
    Reg applies;
  };

  void EmitSteps() {
    if (sums_in_blocks_) return EmitInBlocks();
    if (owners_ == 1 && count_ < kMinStagedWindows) {
      ForEachIndex(emitter_, step_dims_, {}, {}, [&](const Indices& step, int) {
        const Destination to = DestinationOf(step);
        code_.If(to.applies, [&] { Update(to.origin, step); });
      });
      return;
    }
    emitter_.For(0, CeilDiv(count_, kStagedBlock),
                 [&](const Index& block) { EmitBlock(block * kStagedBlock, kStagedBlock); });
  }

  // After each block of updates, the totals that its last one went to are set aside and start anew.
  // The more terms an element gets, the more often that happens to it, so no chain is much longer
  // than a block.
  void EmitInBlocks() {
    constexpr ElementType kType = ElementType::kF32;
    const int64_t size = ScatteredBlockSize(count_);
    const int64_t blocks = CeilDiv(count_, size);
    const int64_t window = Product(window_dims_);
    const Memory& totals = nest_.results[0];
    const Memory aside = emitter_.Scratch(kType, blocks * window);
    // A second round over the blocks adds back what the first set aside, with the same code.
    emitter_.For(0, 2 * blocks, [&](const Index& turn) {
      const Reg is_first_round = math_.IsWithin(turn, {0, blocks - 1});
      const Index block = math_.DivMod(turn, blocks).second;
      code_.If(is_first_round, [&] { EmitBlock(block * size, size); });
      const Visitor exchange = [&](const Index& position, const Indices& in_window) {
        const Index slot = block * window + math_.Flatten(in_window, window_dims_);
        const Reg total = emitter_.LoadInOrder(totals, kType, position);
        const Reg restored = total + emitter_.LoadInOrder(aside, kType, slot);
        emitter_.Store(aside, kType, slot, total);
        emitter_.Store(totals, kType, position,
                       Select(is_first_round, ConstantLike(total, -0.0), restored));
      };
      const Destination last =
          OwnDestinationOf(math_.Clamp((block + 1) * size - 1, {0, count_ - 1}));
      code_.If(last.applies, [&] {
        ForEachInWindow(last.origin, nest_.NativeLanes(), /*max_unrolled=*/1, exchange);
      });
    });
  }

  // The steps from `first` on, up to `size` of them. Their places, and updates of one element, pass
  // through scratch. A last partial vector steps back, perhaps to before the block.
  void EmitBlock(const Index& first, int64_t size) {
    const int lanes = static_cast<int>(std::min<int64_t>(emitter_.LanesFor(place_type_), count_));
    const Index end = math_.Clamp(first + size, {1, count_});
    const auto staged = [&](ElementType type) {
      return Memory{emitter_.Scratch(type, size + 2 * lanes).handle, lanes - first};
    };
    const auto for_each_vector = [&](const std::function<void(const Index&)>& body) {
      emitter_.For(0, math_.DivMod(end - first + (lanes - 1), lanes).first, [&](const Index& i) {
        body(math_.Clamp(first + i * lanes, {0, count_ - lanes}) + math_.Lane(lanes));
      });
    };

    const Memory places = staged(place_type_);
    const Reg none = code_.Int(-1, place_type_);
    const Reg common_bits = code_.Variable(code_.Widen(none, lanes));
    for_each_vector([&](const Index& steps) {
      const Destination to = OwnDestinationOf(steps);
      const Reg place = Select(to.applies, ToPlace(to.origin), none);
      emitter_.Store(places, place_type_, steps, place);
      if (owners_ > 1) code_.Set(common_bits, code_.Get(common_bits) & place);
    });
    if (owners_ > 1 && is_wide_) return UpdateOwnWindows(places, first, end, size);

    const Reg has_any =
        owners_ > 1 ? AnyLane(Ge(code_.Get(common_bits), 0)) : code_.Int(1, ElementType::kBool);
    code_.If(has_any, [&] {
      Memories values;
      if (Product(window_dims_) == 1 && WorkOfUpdate(nest_.region, op_) > kMaxScalarWork) {
        for (const Shape& shape : op_.shapes) values.push_back(staged(shape.type));
        for_each_vector([&](const Index& steps) { StageUpdates(values, steps); });
      }
      const PlacedUpdate update = [&](const Index& step, Reg place) {
        if (values.empty()) return Update(ToOrigin(place), math_.Unflatten(step, step_dims_));
        scatter_.Apply(ToOrigin(place), StagedUpdates(values, step));
      };
      if (Product(window_dims_) > 1 || count_ < kMinStreamedWindows) {
        return UpdateInOrder(places, first, end, update);
      }
      UpdateInStreams(places, first, end, update);
    });
  }

  Reg PlaceAt(const Memory& places, const Index& step) {
    return emitter_.LoadInOrder(places, place_type_, step);
  }

  Index ToStep(Reg step) { return math_.Variable(step, {0, count_ - 1}); }

  void UpdateInOrder(const Memory& places, const Index& first, const Index& end,
                     const PlacedUpdate& update) {
    emitter_.For(first, end, [&](const Index& step) {
      const Reg place = PlaceAt(places, step);
      code_.If(Ge(place, 0), [&] { update(step, place); });
    });
  }

  // Each update of an element waits for the one before. Where places ascend, the block falls into
  // stretches that have no element in common, and those take turns.
  void UpdateInStreams(const Memory& places, const Index& first, const Index& end,
                       const PlacedUpdate& update) {
    const Reg last = math_.ToReg(end);
    const Reg ascends = PlacesAscend(places, first, end);
    const Reg length = Select(ascends, math_.ToReg(end - first) / kStreams, math_.ToReg(end));
    Regs cuts = {math_.ToReg(first)};
    for (int stream = 1; stream < kStreams; ++stream) {
      cuts.push_back(NextChange(places, Min(cuts.back() + length, last), last));
    }
    cuts.push_back(last);
    Reg common = length;
    const Memory bounds = emitter_.Scratch(ElementType::kI64, kStreams + 1);
    for (int i = 0; i <= kStreams; ++i) {
      emitter_.Store(bounds, ElementType::kI64, i, cuts[i]);
      if (i > 0) common = Min(common, cuts[i] - cuts[i - 1]);
    }
    code_.For(code_.Int(0), common, 1, [&](Reg turn) {
      for (int stream = 0; stream < kStreams; ++stream) {
        const Index step = ToStep(cuts[stream] + turn);
        update(step, PlaceAt(places, step));
      }
    });
    emitter_.For(0, kStreams, [&](const Index& stream) {
      const auto bound = [&](const Index& i) {
        return emitter_.LoadInOrder(bounds, ElementType::kI64, i);
      };
      UpdateInOrder(places, math_.Variable(bound(stream) + common, {0, count_}),
                    math_.Variable(bound(stream + 1), {0, count_}), update);
    });
  }

  // Also whether all of them apply. Places in no order end the search at once.
  Reg PlacesAscend(const Memory& places, const Index& first, const Index& end) {
    const int lanes = LanesOfRegisters(emitter_, place_type_, 4);
    const Reg ascends = code_.Variable(Ge(PlaceAt(places, first), 0) &
                                       math_.IsWithin(end - first, {lanes + 1, INT64_MAX}));
    code_.For(math_.ToReg(first), math_.ToReg(end - 1), lanes, [&](Reg step) {
      code_.BreakIf(Not(code_.Get(ascends)));
      const Index steps = ToStep(Min(step, math_.ToReg(end - 1 - lanes))) + math_.Lane(lanes);
      code_.Set(ascends, Not(AnyLane(Gt(PlaceAt(places, steps), PlaceAt(places, steps + 1)))));
    });
    return code_.Get(ascends);
  }

  // The first step from `start` on whose place is not that of the step before, or else `end`.
  Reg NextChange(const Memory& places, Reg start, Reg end) {
    const Reg found = code_.Variable(start);
    code_.For(start, end, 1, [&](Reg step) {
      code_.BreakIf(Ne(PlaceAt(places, ToStep(step)), PlaceAt(places, ToStep(step) - 1)));
      code_.Set(found, step + 1);
    });
    return code_.Get(found);
  }

  // Lists them first, since no branch could guess which they are.
  void UpdateOwnWindows(const Memory& places, const Index& first, const Index& end, int64_t size) {
    constexpr ElementType kStep = ElementType::kI64;
    const Memory list = emitter_.Scratch(kStep, size);
    const Reg length = code_.Variable(code_.Int(0));
    emitter_.For(first, end, [&](const Index& step) {
      const Reg listed = code_.Get(length);
      emitter_.Store(list, kStep, math_.Variable(listed, {0, size - 1}), math_.ToReg(step));
      const Reg is_own = Ge(PlaceAt(places, step), 0);
      code_.Set(length, listed + Cast(is_own, kStep));
    });
    emitter_.For(0, math_.Variable(code_.Get(length), {0, size}), [&](const Index& i) {
      const Index step = ToStep(emitter_.LoadInOrder(list, kStep, i));
      Update(ToOrigin(PlaceAt(places, step)), math_.Unflatten(step, step_dims_));
    });
  }

  // Where neighbouring windows go to nearby places, as a sparse matrix's do, most blocks concern
  // one owner of a range. Otherwise the first task takes them all. Every task judges alike.
  void ChooseOwnedRange() {
    const Reg near_pairs = code_.Variable(code_.Int(0, place_type_));
    const int64_t share = CeilDiv(size_, owners_);
    emitter_.For(0, kSampledPairs, [&](const Index& pair) {
      const auto place = [&](int64_t distance) {
        const Index step = pair * (count_ / kSampledPairs) + distance;
        return ToPlace(DestinationOf(math_.Unflatten(step, step_dims_)).origin);
      };
      const Reg distance =
          Max(place(0), place(kPairDistance)) - Min(place(0), place(kPairDistance));
      const Reg is_near = Lt(distance, code_.Int(share / 8, place_type_));
      code_.Set(near_pairs, code_.Get(near_pairs) + Cast(is_near, place_type_));
    });
    const Reg is_shared = Ge(code_.Get(near_pairs) * 4, 3 * kSampledPairs);
    const Reg alone = Select(Eq(owner_, 0), code_.Int(size_, place_type_), ConstantLike(owner_, 0));
    owned_first_ = owner_ * code_.Int(share, place_type_);
    owned_count_ = Select(is_shared, code_.Int(share, place_type_), alone);
  }

  Indices UpdateIndices(const Indices& step, const Indices& in_window) const {
    return Pick(Join(Join(apart_, step), in_window),
                InversePermutation(Join(Join(axes_.apart, axes_.steps), axes_.window)));
  }

  Destination DestinationOf(const Indices& step) {
    const auto [batch, offsets] = scatter_.Split(UpdateIndices(step, Indices(window_dims_.size())));
    const Regs starts = scatter_.Starts(batch);
    return {scatter_.Position(starts, batch, offsets), scatter_.Applies(starts)};
  }

  Destination OwnDestinationOf(const Index& step) {
    Destination to = DestinationOf(math_.Unflatten(step, step_dims_));
    if (owners_ == 1) return to;
    const ElementType type = IntegerType(BitWidth(place_type_), /*is_signed=*/false);
    const Reg place = Cast(ToPlace(to.origin), type);
    const Reg run = code_.Int(std::min(kOwnedRun * Product(window_dims_), size_), type);
    to.applies =
        to.applies & (is_wide_ ? Eq(place / run % code_.Int(owners_, type), Cast(owner_, type))
                               : Lt(place - Cast(owned_first_, type), Cast(owned_count_, type)));
    return to;
  }

  Reg ToPlace(const Index& origin) { return Cast(math_.ToReg(origin), place_type_); }

  Index ToOrigin(Reg place) {
    return math_.Variable(Cast(place, IntegerType(BitWidth(place_type_), /*is_signed=*/false)),
                          {0, size_ - 1});
  }

  Regs UpdatesAt(const Indices& step, const Indices& in_window) {
    const auto [batch, offsets] = scatter_.Split(UpdateIndices(step, in_window));
    return scatter_.Updates(batch, offsets);
  }

  void StageUpdates(const Memories& values, const Index& steps) {
    const Regs updates =
        UpdatesAt(math_.Unflatten(steps, step_dims_), Indices(window_dims_.size()));
    for (size_t i = 0; i < values.size(); ++i) {
      emitter_.Store(values[i], op_.shapes[i].type, steps, updates[i]);
    }
  }

  Regs StagedUpdates(const Memories& values, const Index& step) {
    Regs updates;
    for (size_t i = 0; i < values.size(); ++i) {
      updates.push_back(emitter_.LoadInOrder(values[i], op_.shapes[i].type, step));
    }
    return updates;
  }

  void ForEachInWindow(const Index& origin, int lanes, int64_t max_unrolled, const Visitor& visit) {
    const int rank = static_cast<int>(window_dims_.size());
    VectorAxes axes;
    if (rank > 0) {
      axes = {rank - 1, rank, static_cast<int>(std::min<int64_t>(lanes, window_dims_.back()))};
    }
    const Loops& loops = nest_.evaluator.LoopsFor(op_);
    ForEachIndex(emitter_, window_dims_, axes, {.max_unrolled = max_unrolled},
                 [&](const Indices& in_window, int) {
                   Indices in_array(op_.shape().rank());
                   for (int i = 0; i < rank; ++i) {
                     in_array[loops[axes_.window[i]].WalkOf(0)->axis] = in_window[i];
                   }
                   visit(origin + math_.Flatten(in_array, op_.shape().dims), in_window);
                 });
  }

  void Update(const Index& origin, const Indices& step) {
    const int lanes = nest_.UnrolledLanes(op_.operands.back().shape().elements());
    ForEachInWindow(origin, lanes, /*max_unrolled=*/4,
                    [&](const Index& position, const Indices& in_window) {
                      scatter_.Apply(position, UpdatesAt(step, in_window));
                    });
  }

  Nest& nest_;
  Emitter& emitter_;
  Code& code_;
  IndexMath& math_;
  const Op& op_;
  Scatter scatter_;
  const UpdateAxes axes_;
  const Dims step_dims_;
  const Dims window_dims_;
  const int64_t count_;  // Of steps.
  const int64_t size_;   // Of the array.
  const ElementType place_type_;
  const bool is_wide_;
  const bool sums_in_blocks_;
  int64_t owners_ = 1;
  // Of the task that is being emitted.
  Indices apart_;
  Reg owner_;
  Reg owned_first_;
  Reg owned_count_;
};

}  // namespace

int64_t EmitScatter(Nest& nest) { return ScatterSchedule(nest, /*sums_in_blocks=*/false).Emit(); }

int64_t EmitScatterInBlocks(Nest& nest) {
  return ScatterSchedule(nest, /*sums_in_blocks=*/true).Emit();
}

}  // namespace tenon::cpu
