// Scatters that a CPU's threads can share.
#include <algorithm>
#include <bit>

#include "core/ir/reducer.h"
#include "core/passes/split/parts.h"
#include "core/passes/split/splits.h"
#include "core/target/accuracy.h"
#include "core/target/choice.h"

namespace tenon {
namespace {

constexpr int64_t kMaxCopies = 8;
// A copy pays if it gets so many updates for each element, and so many in all.
constexpr int64_t kUpdatesPerCopiedElement = 4;
constexpr int64_t kMinUpdatesPerCopy = 8192;

// Whether the rules of accuracy leave the order of the updates open.
bool MayReorder(const Op& op) {
  const std::optional<Opcode> reducer = SimpleReducer(*op.regions[0]);
  return reducer && (!RoundsTotals(*op.regions[0]) || IsLongScatteredSum(op));
}

}  // namespace

// The thread count has no say, since the copies decide the order of a sum.
std::optional<Tensors> ScatterIntoCopies(const Op& op, const Tensors& operands) {
  if (!MayReorder(op) || op.shape().elements() == 0) return std::nullopt;
  const Tensor array = operands[0];
  Tensor starts = operands[1];
  Tensor updates = operands[2];
  GatherAxes axes = GatherAxes::Of(op);
  const Dims batch = OtherAxes(updates.rank(), axes.offsets);
  if (batch.empty() || !axes.operand_batch.empty() || axes.indexed.empty() ||
      axes.index_vector == 0 || !IsSigned(starts.type()) ||
      std::max({array.rank(), starts.rank(), updates.rank()}) == kMaxRank) {
    return std::nullopt;
  }
  const int64_t length = starts.dims()[0];
  const int64_t least =
      std::max(kUpdatesPerCopiedElement * array.shape().elements(), kMinUpdatesPerCopy);
  // Each copy of a long sum stays long, and so is taken in blocks.
  const int64_t shortest = RoundsTotals(*op.regions[0]) ? kMaxScatteredChain + 1 : kMaxCopies;
  const auto copies = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::min({kMaxCopies, length / shortest, updates.shape().elements() / least})));
  if (copies < 2) return std::nullopt;

  Builder& builder = *array.builder;
  const int64_t missing = RoundUp(length, copies) - length;
  Dims high(starts.rank());
  high[0] = missing;
  const Tensor nowhere = Splat(builder, {starts.type(), {}}, -1);
  starts = SplitAxis(Pad(starts, nowhere, Dims(starts.rank()), high), 0, copies);
  updates = SplitAxis(PadAxisWithZeros(updates, batch[0], 0, missing), batch[0], copies);
  Attributes attrs;
  GatherAxes{AfterSplit(axes.offsets, batch[0]),
             AfterSplit(axes.collapsed, 0),
             AfterSplit(axes.indexed, 0),
             axes.index_vector + 1,
             {0},
             {0}}
      .WriteTo(attrs);
  const Opcode reducer = *SimpleReducer(*op.regions[0]);
  const Tensor empty = Constant(
      builder,
      IdentityOf(reducer, array.type()).WithShape({array.type(), Join({copies}, array.dims())}));
  const Tensor totals = Emit(Opcode::kScatter, {empty, starts, updates}, attrs, op.regions)[0];
  return Tensors{Apply(reducer, {array, Reduce(totals, reducer, {0})})};
}

}  // namespace tenon
