#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/passes/partition/collective_passes.h"

namespace tenon {
namespace {

uint64_t SignBit(Tensor x) { return uint64_t{1} << (BitWidth(x.type()) - 1); }

// Makes the bits of floats rise as their values do, as signed integers. It is its own inverse.
Tensor FlipNegatives(Tensor bits) {
  return Select(Lt(bits, 0), bits ^ BitsLike(bits, SignBit(bits) - 1), bits);
}

// The least and the greatest key both stand for a NaN, so a NaN can be made to win.
Tensor KeyOf(Tensor x, Opcode reduction) {
  const Tensor key = FlipNegatives(Bitcast(x, IntegerType(BitWidth(x.type()), /*is_signed=*/true)));
  const uint64_t winner = reduction == Opcode::kMinimum ? SignBit(x) : SignBit(x) - 1;
  return Select(Ne(x, x), BitsLike(key, winner), key);
}

std::optional<Tensors> ReduceKeys(const Op& op, const Tensors& operands, Builder& builder) {
  const bool reduces = op.opcode == Opcode::kAllReduce || op.opcode == Opcode::kReduceScatter;
  if (!reduces || !IsFloat(op.shape().type)) return std::nullopt;
  const std::optional<Opcode> reduction = SimpleReducer(*op.regions[0]);
  if (!reduction || (reduction != Opcode::kMinimum && reduction != Opcode::kMaximum)) {
    return std::nullopt;
  }
  const Tensor wide = Widened(operands[0]);  // NCCL has no integers of 16 bits.
  const Tensor key = KeyOf(wide, *reduction);
  const Tensor best =
      Emit(op.opcode, {key}, op.attrs, {MakeReducer(builder, *reduction, key.type())},
           {op.shape().WithType(key.type())})[0];
  return Tensors{Convert(Bitcast(FlipNegatives(best), wide.type()), op.shape().type)};
}

}  // namespace

absl::StatusOr<Region> ReduceOrderKeys(const Graph& graph) {
  return RewriteInsideOut(graph, ReduceKeys, SpansDevices);
}

}  // namespace tenon
