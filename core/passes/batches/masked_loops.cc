#include "core/passes/batches/masked_loops.h"

#include <set>

#include "core/ir/equality.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

// Whether values of two graphs are the same function of the parameters.
bool SameFunction(Value first, Value second) {
  std::vector<std::pair<Value, Value>> pending = {{first, second}};
  std::set<std::pair<int, int>> compared;
  while (!pending.empty()) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if (!compared.emplace(a.id(), b.id()).second) continue;
    if (a.index != b.index || a.op->opcode != b.op->opcode || a.op->shapes != b.op->shapes ||
        a.op->attrs != b.op->attrs || a.op->operands.size() != b.op->operands.size() ||
        HasEffects(*a.op) || !std::ranges::equal(a.op->regions, b.op->regions, SameRegion)) {
      return false;
    }
    for (size_t i = 0; i < a.op->operands.size(); ++i) {
      pending.emplace_back(a.op->operands[i], b.op->operands[i]);
    }
  }
  return true;
}

// The array of which the condition asks whether any element is true.
std::optional<Value> MembersThatGoOn(const Graph& condition) {
  const Op& any = *condition.results[0].op;
  if (any.opcode != Opcode::kReduce || SimpleReducer(*any.regions[0]) != Opcode::kOr)
    return std::nullopt;
  const Literal* initial = SplatOf(any.operands[1]);
  return initial != nullptr && initial->BitsAt(0) == 0 ? std::optional(any.operands[0])
                                                       : std::nullopt;
}

Value BeforeSpreading(Value value) {
  while (value.op->opcode == Opcode::kBroadcast || value.op->opcode == Opcode::kReshape) {
    value = value.op->operands[0];
  }
  return value;
}

}  // namespace

std::optional<Value> MaskOf(const Op& loop) {
  const std::optional<Value> members = MembersThatGoOn(*loop.regions[0]);
  const Graph& body = *loop.regions[1];
  if (!members || HasEffects(loop)) return std::nullopt;
  std::optional<Value> mask;
  for (size_t i = 0; i < body.results.size(); ++i) {
    if (body.results[i] == body.parameters[i]) continue;
    const Op& select = *body.results[i].op;
    if (select.opcode != Opcode::kSelect || select.operands[2] != body.parameters[i])
      return std::nullopt;
    if (!mask) mask = BeforeSpreading(select.operands[0]);
    if (mask != BeforeSpreading(select.operands[0])) return std::nullopt;
  }
  return mask && SameFunction(BeforeSpreading(*members), *mask) ? mask : std::nullopt;
}

absl::StatusOr<Region> BodyWithoutMask(const Op& loop, Value mask) {
  return Rewrite(*loop.regions[1],
                 [&](const Op& op, const Tensors& operands, Builder&) -> std::optional<Tensors> {
                   if (op.opcode != Opcode::kSelect || BeforeSpreading(op.operands[0]) != mask)
                     return std::nullopt;
                   return Tensors{operands[1]};
                 });
}

}  // namespace tenon
