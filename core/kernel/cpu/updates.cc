// Schedules for the ops that write their result piece by piece.
#include "core/kernel/hero/updates.h"

#include <algorithm>

#include "core/kernel/cpu/nest.h"
#include "core/kernel/reg_ops.h"

namespace tenon {
namespace {

// Rows of a scatter's operand are dealt to tasks in runs of this many, so that skew evens out.
constexpr int64_t kOwnedRun = 16;
// Every task reads every index, which only pays if each one stands for this many elements.
constexpr int64_t kMinSharedWindow = 16;

int64_t EmitPiece(Nest& nest, int operand) {
  const auto store = [&](Nest& each, const Indices& at) { StorePiece(each, operand, at); };
  return EmitCheapest(nest,
                      LoopCandidates(nest, nest.Inner(nest.hero->operands[operand].dims()), store));
}

void UpdateWindow(Nest& nest, Scatter& scatter, const Regs& starts, const Indices& batch) {
  const Dims& dims = scatter.offset_dims();
  const int rank = static_cast<int>(dims.size());
  VectorAxes axes;
  if (rank > 0) {
    const int lanes = nest.UnrolledLanes(nest.hero->operands.back().shape().elements());
    axes = {rank - 1, rank, static_cast<int>(std::min<int64_t>(lanes, dims.back()))};
  }
  ForEachIndex(nest.emitter, dims, axes, {.max_unrolled = 4}, [&](const Indices& offsets, int) {
    const Index position = scatter.Position(starts, batch, offsets);
    scatter.Apply(position, scatter.Updates(batch, offsets));
  });
}

}  // namespace

int64_t EmitConcatenate(Nest& nest) {
  int64_t most = 1;
  for (int i = 0; i < std::ssize(nest.hero->operands); ++i)
    most = std::max(most, EmitPiece(nest, i));
  return most;
}

int64_t EmitDynamicUpdateSlice(Nest& nest) { return EmitPiece(nest, 1); }

// Applies the updates in order.
int64_t EmitScatter(Nest& nest) {
  Scatter scatter(nest);
  Code& code = nest.emitter.code;
  const Dims& indexed = nest.hero->attrs.Ints(Attr::kStartIndexMap);
  const bool can_share = Product(scatter.offset_dims()) >= kMinSharedWindow && !indexed.empty() &&
                         scatter.window()[indexed[0]] == 1;
  const int64_t tasks =
      can_share ? std::min<int64_t>(nest.max_tasks, nest.emitter.target.parallel_units) : 1;
  ForEachIndex(nest.emitter, scatter.batch_dims(), {}, {}, [&](const Indices& batch, int) {
    const Regs starts = scatter.Starts(batch);
    Reg applies = scatter.Applies(starts);
    if (tasks > 1) {
      const Reg owner = Cast(starts[0], ElementType::kU64) / kOwnedRun % static_cast<double>(tasks);
      applies = applies & Eq(Cast(owner, ElementType::kI64), code.Task());
    }
    code.If(applies, [&] { UpdateWindow(nest, scatter, starts, batch); });
  });
  return tasks;
}

}  // namespace tenon
