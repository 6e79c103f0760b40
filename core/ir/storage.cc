#include "core/ir/storage.h"

#include "core/ir/fusion.h"

namespace tenon {
namespace {

// The position of the parameter whose memory can hold `value`, through any series of updates.
std::optional<int> RootParameter(Value value) {
  for (value = StorageOf(value); value.op->opcode != Opcode::kParameter;) {
    const std::optional<int> operand = UpdatedOperand(value);
    if (!operand) return std::nullopt;
    value = StorageOf(value.op->operands[*operand]);
  }
  return static_cast<int>(value.op->attrs.Int(Attr::kIndex));
}

}  // namespace

bool SharesMemory(const Op& op) {
  return op.opcode == Opcode::kReshape || op.opcode == Opcode::kBitcast ||
         op.opcode == Opcode::kOptimizationBarrier;
}

Value StorageOf(Value value) {
  while (SharesMemory(*value.op)) value = value.op->operands[value.index];
  return value;
}

Value BeforeReshapes(Value value) {
  while (value.op->opcode == Opcode::kReshape) value = value.op->operands[0];
  return value;
}

std::optional<int> UpdatedOperand(Value result) {
  const Op& op = *result.op;
  const int i = result.index;
  if (op.opcode == Opcode::kCase) {
    for (const Region& branch : op.regions) {
      if (const std::optional<int> root = RootParameter(branch->results[i])) return 1 + *root;
    }
    return std::nullopt;
  }
  if (op.opcode == Opcode::kWhile) {
    const Graph& body = *op.regions[1];
    return body.results[i] != body.parameters[i] ? std::optional(i) : std::nullopt;
  }
  const Op* hero = op.opcode == Opcode::kFusion ? HeroOf(*op.regions[0]) : &op;
  return hero != nullptr && i < InPlaceOperandCount(*hero) ? std::optional(i) : std::nullopt;
}

}  // namespace tenon
