#include "core/target/cost_model.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/ir/fusion.h"
#include "core/ir/ops/dft.h"

namespace tenon {
namespace {

bool IsFusion(const Op& op) {
  return op.opcode == Opcode::kFusion || op.opcode == Opcode::kRowFusion;
}

// How many times an op takes its basic step.
double StepCount(const Op& op) {
  if (op.shapes.empty()) return 0;
  if (op.kind() != OpKind::kCompute && op.opcode != Opcode::kDynamicUpdateSlice) {
    return static_cast<double>(op.shape().elements());
  }
  if (op.opcode == Opcode::kDft) {
    const Dims& dims = op.operands[0].dims();
    const auto length = static_cast<double>(op.operands[2].dims()[0]);
    const double transforms = DftView(op).convolves ? 2 : 1;
    return transforms * static_cast<double>(dims[0] * dims[2]) * length * std::log2(length);
  }
  double steps = 1;
  for (const Loop& loop : LoopsOf(op)) {
    if (loop.role != Loop::Role::kIndexed) steps *= static_cast<double>(loop.trips);
  }
  return steps;
}

double FlopsPerStep(const Op& op) {
  switch (op.opcode) {
    case Opcode::kDot:
    case Opcode::kConvolution:
      return 2;
    case Opcode::kDft:
      return 5;
    default:
      return op.kind() == OpKind::kElementwise || op.kind() == OpKind::kCompute ? 1 : 0;
  }
}

// The elements of each value that a fusion touches, given those of its results: a slice reads less
// than there is.
std::vector<double> TouchedElements(const Graph& region) {
  std::vector<double> touched(region.value_count);
  const auto touch = [&](Value value, double count) {
    const auto all = static_cast<double>(value.shape().elements());
    touched[value.id()] = std::min(all, touched[value.id()] + count);
  };
  for (const Value result : region.results) touch(result, INFINITY);
  for (const auto& op : std::views::reverse(region.ops)) {
    const std::vector<double> in_stage =
        IsFusion(*op) ? TouchedElements(*op->regions[0]) : std::vector<double>();
    // A packed copy is read in place of its original.
    const int count = op->opcode == Opcode::kPacked ? 1 : static_cast<int>(op->operands.size());
    for (int i = 0; i < count; ++i) {
      if (IsFusion(*op)) {
        touch(op->operands[i], in_stage[op->regions[0]->parameters[i].id()]);
      } else if (i < InPlaceOperandCount(*op)) {
        touch(op->operands[i], op->opcode == Opcode::kScatter ? StepCount(*op) : 0);
      } else {
        touch(op->operands[i], IsInlinable(*op) ? touched[op->first_value_id] : INFINITY);
      }
    }
  }
  return touched;
}

// Calls `visit` with each array that a fusion reads or writes, and how many of its elements.
template <typename Visit>
void ForEachAccess(const Op& fusion, const Visit& visit) {
  const Graph& region = *fusion.regions[0];
  const std::vector<double> touched = TouchedElements(region);
  for (const Value parameter : region.parameters) visit(parameter.shape(), touched[parameter.id()]);
  for (const Value result : region.results) {
    const auto all = static_cast<double>(result.shape().elements());
    visit(result.shape(), IsFusion(*result.op) ? all : std::min(all, StepCount(*result.op)));
  }
}

}  // namespace

double AccessWork(const Shape& shape, const Target& target) {
  const double words = std::max(1.0, ByteSize(shape.type) / 4.0);
  const Tuning& tuning = target.tuning;
  const bool is_cached = shape.bytes() <= target.cache_bytes;
  return words *
         static_cast<double>(is_cached ? tuning.cached_access_work : tuning.uncached_access_work);
}

int64_t MostSteps(const Graph& region) {
  int64_t most = 1;
  for (const auto& op : region.ops) {
    if (op->opcode == Opcode::kParameter) continue;
    most = std::max(most, IsFusion(*op) ? MostSteps(*op->regions[0])
                                        : static_cast<int64_t>(std::min(StepCount(*op), 1e18)));
  }
  return most;
}

double TotalWork(const Op& op, const Target& target) {
  if (!IsFusion(op)) return ElementWork(op) * StepCount(op);
  double work = 0;
  for (const auto& inner : op.regions[0]->ops) work += TotalWork(*inner, target);
  ForEachAccess(
      op, [&](const Shape& shape, double count) { work += count * AccessWork(shape, target); });
  return work;
}

Cost CostOf(const Op& op) {
  if (!IsFusion(op)) return {.flops = FlopsPerStep(op) * StepCount(op)};
  Cost cost;
  for (const auto& inner : op.regions[0]->ops) cost.flops += CostOf(*inner).flops;
  ForEachAccess(
      op, [&](const Shape& shape, double count) { cost.bytes += count * ByteSize(shape.type); });
  return cost;
}

}  // namespace tenon
