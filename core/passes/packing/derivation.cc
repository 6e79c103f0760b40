#include "core/passes/packing/derivation.h"

#include <algorithm>

#include "core/ir/fusion.h"
#include "core/ir/rewrite.h"

namespace tenon {

std::optional<Derivation> Derivation::Of(Value value) {
  constexpr size_t kMaxOps = 16;
  Derivation derivation;
  const auto is_varied = [](Value operand) { return SplatOf(operand) == nullptr; };
  while (IsInlinable(*value.op)) {
    const Op& op = *value.op;
    if (op.opcode == Opcode::kPacked) {
      value = op.operands[0];
      continue;
    }
    if (std::ranges::count_if(op.operands, is_varied) != 1 || op.opcode == Opcode::kBroadcast ||
        derivation.ops_.size() == kMaxOps) {
      return std::nullopt;
    }
    derivation.ops_.insert(derivation.ops_.begin(), &op);
    value = *std::ranges::find_if(op.operands, is_varied);
  }
  derivation.source_ = value;
  const bool is_stored = value.op->opcode == Opcode::kParameter || ConstantOf(value) != nullptr;
  return is_stored ? std::optional(derivation) : std::nullopt;
}

Tensor Derivation::From(Tensor source) const {
  Builder& builder = *source.builder;
  Value last = source;
  for (const Op* op : ops_) {
    Values operands;
    for (const Value operand : op->operands) {
      operands.push_back(SplatOf(operand) != nullptr ? builder.Clone(*operand.op, {})[0] : last);
    }
    last = builder.Clone(*op, operands)[0];
  }
  return {last, &builder};
}

}  // namespace tenon
