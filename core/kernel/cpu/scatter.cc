// Applies a scatter's updates in order. With wide windows, each task owns some of the rows.
#include <algorithm>

#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/updates.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/target/accuracy.h"

namespace tenon::cpu {
namespace {

// Rows of a scatter's operand are dealt to tasks in runs of this many, so that skew evens out.
constexpr int64_t kOwnedRun = 16;

using Visitor = std::function<void(const Index& position, const Indices& offsets)>;

class ScatterSchedule {
 public:
  explicit ScatterSchedule(Nest& nest) : nest_(nest), emitter_(nest.emitter), scatter_(nest) {
    if (Product(scatter_.offset_dims()) >= emitter_.target.tuning.min_shared_window &&
        scatter_.FirstStartPicksOneRow()) {
      tasks_ = std::min<int64_t>(nest.max_tasks, emitter_.target.parallel_units);
    }
  }

  int64_t EmitInOrder() {
    ForEachIndex(emitter_, scatter_.batch_dims(), {}, {},
                 [&](const Indices& batch, int) { Update(batch); });
    return tasks_;
  }

  // After each block of updates, the totals that its last one went to are set aside and start anew.
  // The more terms an element gets, the more often that happens to it, so no chain is much longer
  // than a block.
  int64_t EmitInBlocks() {
    constexpr ElementType kType = ElementType::kF32;
    IndexMath& math = emitter_.math;
    const int64_t count = Product(scatter_.batch_dims());
    const int64_t size = ScatteredBlockSize(count);
    const int64_t blocks = CeilDiv(count, size);
    const int64_t window = Product(scatter_.offset_dims());
    const Memory& totals = nest_.results[0];
    const Memory aside = emitter_.Scratch(kType, blocks * window);
    // A second round over the blocks adds back what the first set aside, with the same code.
    emitter_.For(0, 2 * blocks, [&](const Index& step) {
      const Reg is_first_round = math.IsWithin(step, {0, blocks - 1});
      const Index block = math.DivMod(step, blocks).second;
      const Index end = math.Clamp((block + 1) * size, {1, count});
      emitter_.For(step * size, end, [&](const Index& update) {
        Update(math.Unflatten(update, scatter_.batch_dims()));
      });
      const Visitor exchange = [&](const Index& position, const Indices& offsets) {
        const Index slot = block * window + math.Flatten(offsets, scatter_.offset_dims());
        const Reg total = emitter_.LoadInOrder(totals, kType, position);
        const Reg restored = total + emitter_.LoadInOrder(aside, kType, slot);
        emitter_.Store(aside, kType, slot, total);
        emitter_.Store(totals, kType, position,
                       Select(is_first_round, ConstantLike(total, -0.0), restored));
      };
      ForEachTarget(math.Unflatten(end - 1, scatter_.batch_dims()), nest_.NativeLanes(),
                    /*max_unrolled=*/1, exchange);
    });
    return tasks_;
  }

 private:
  // Visits the elements that a window goes to, if it applies and is this task's.
  void ForEachTarget(const Indices& batch, int lanes, int64_t max_unrolled, const Visitor& visit) {
    Code& code = emitter_.code;
    Regs starts = scatter_.Starts(batch);
    Reg applies = scatter_.Applies(starts);
    if (tasks_ > 1) {
      const Reg owner =
          Cast(starts[0], ElementType::kU64) / kOwnedRun % static_cast<double>(tasks_);
      applies = applies & Eq(Cast(owner, ElementType::kI64), code.Task());
      // Addresses then wait for the test, so a wrongly guessed branch takes no rows from the cache
      // of the core that owns them.
      starts[0] = Select(applies, starts[0], ConstantLike(starts[0], 0));
    }
    const Dims& dims = scatter_.offset_dims();
    const int rank = static_cast<int>(dims.size());
    VectorAxes axes;
    if (rank > 0) axes = {rank - 1, rank, static_cast<int>(std::min<int64_t>(lanes, dims.back()))};
    code.If(applies, [&] {
      // Arithmetic rises to where its operands are made. Outside, addresses would be computed for
      // other tasks' windows too, and each would take a register.
      for (Reg& start : starts) start = code.Get(code.Variable(start));
      ForEachIndex(emitter_, dims, axes, {.max_unrolled = max_unrolled},
                   [&](const Indices& offsets, int) {
                     visit(scatter_.Position(starts, batch, offsets), offsets);
                   });
    });
  }

  void Update(const Indices& batch) {
    const int lanes = nest_.UnrolledLanes(nest_.hero->operands.back().shape().elements());
    ForEachTarget(batch, lanes, /*max_unrolled=*/4, [&](const Index& position, const Indices& at) {
      scatter_.Apply(position, scatter_.Updates(batch, at));
    });
  }

  Nest& nest_;
  Emitter& emitter_;
  Scatter scatter_;
  int64_t tasks_ = 1;
};

}  // namespace

int64_t EmitScatter(Nest& nest) { return ScatterSchedule(nest).EmitInOrder(); }
int64_t EmitScatterInBlocks(Nest& nest) { return ScatterSchedule(nest).EmitInBlocks(); }

}  // namespace tenon::cpu
