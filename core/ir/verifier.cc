#include "core/ir/verifier.h"

#include <unordered_set>

#include "core/ir/shape_inference.h"

namespace tenon {
namespace {

// Whether one of the first `op_count` ops defines `value`.
bool IsDefined(const Graph& graph, const Value& value, int64_t op_count) {
  return value && value.op->id >= 0 && value.op->id < op_count &&
         graph.ops[value.op->id].get() == value.op && value.index >= 0 &&
         value.index < value.op->result_count();
}

absl::Status VerifyOp(const Graph& graph, const Op& op) {
  for (const Value& operand : op.operands) {
    if (!IsDefined(graph, operand, op.id)) {
      return Internal(Describe(op), ": an operand is not defined before it");
    }
  }
  if (op.opcode == Opcode::kParameter) {
    const int64_t index = op.attrs.Int(Attr::kIndex);
    if (index < 0 || index >= std::ssize(graph.parameters) || graph.parameters[index].op != &op) {
      return Internal(Describe(op), ": it is not parameter ", index, " of its graph");
    }
  }
  const absl::StatusOr<Shapes> shapes = InferShapes(op);
  if (!shapes.ok()) return Internal(Describe(op), ": ", shapes.status().message());
  if (*shapes != op.shapes) return Internal(Describe(op), ": its result shapes are missing");
  return absl::OkStatus();
}

absl::Status VerifyWithoutRegions(const Graph& graph) {
  int id = 0;
  int value_count = 0;
  size_t parameter_count = 0;
  bool has_effects = false;
  for (const auto& op : graph.ops) {
    if (op->id != id++ || op->first_value_id != value_count) {
      return Internal(Describe(*op), ": it is numbered wrongly");
    }
    TENON_RETURN_IF_ERROR(VerifyOp(graph, *op));
    value_count += op->result_count();
    parameter_count += op->opcode == Opcode::kParameter ? 1 : 0;
    has_effects |= HasEffects(*op);
  }
  if (value_count != graph.value_count || parameter_count != graph.parameters.size() ||
      has_effects != graph.has_effects) {
    return Internal("a graph's value count, parameters or effects do not match its ops");
  }
  for (const Value& result : graph.results) {
    if (!IsDefined(graph, result, id)) return Internal("a result is not defined in its graph");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Graph& graph) {
  std::unordered_set<const Graph*> seen;
  std::vector<const Graph*> pending = {&graph};
  while (!pending.empty()) {
    const Graph& next = *pending.back();
    pending.pop_back();
    TENON_RETURN_IF_ERROR(VerifyWithoutRegions(next));
    for (const auto& op : next.ops) {
      for (const Region& region : op->regions) {
        if (seen.insert(region.get()).second) pending.push_back(region.get());
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tenon
