#include "core/ir/fusion.h"

#include <algorithm>
#include <numeric>

#include "core/ir/loops.h"
#include "core/ir/rewrite.h"

namespace tenon {
namespace {

// RowGranularities for one op and one operand: the trips of the loops that walk the leading axes of
// both that and the result, in step.
int64_t PreservedRows(const Op& op, const Loops& loops, int operand) {
  const auto is_next = [](const Loop::Walk* walk, const Dims& dims, int64_t rows) {
    return walk != nullptr && Product(std::span(dims).first(walk->axis)) == rows;
  };
  int64_t rows = 1;
  for (const Loop& loop : loops) {
    if (loop.trips == 1) continue;
    if (!loop.is_aligned || !is_next(loop.WalkOf(operand), op.operands[operand].dims(), rows) ||
        !is_next(loop.WalkOf(static_cast<int>(op.operands.size())), op.shape().dims, rows)) {
      break;
    }
    rows *= loop.trips;
  }
  return rows;
}

bool RowFusionCanOverwrite(const Op& fusion, int operand, int result) {
  const Graph& region = *fusion.regions[0];
  const Value written = region.results[result];
  for (const auto& stage : region.ops) {
    for (int i = 0; i < std::ssize(stage->operands); ++i) {
      if (stage->operands[i] != region.parameters[operand]) continue;
      const bool is_safe =
          stage.get() == written.op
              ? CanOverwrite(*stage, i, written.index)
              : stage->id < written.op->id &&
                    RowGranularities(*stage->regions[0])[i] % fusion.attrs.Int(Attr::kRows) == 0;
      if (!is_safe) return false;
    }
  }
  return true;
}

}  // namespace

bool IsInlinable(const Op& op) {
  if (op.opcode == Opcode::kConstant) return op.attrs.Array(Attr::kValue).is_splat();
  return op.opcode == Opcode::kIota || op.kind() == OpKind::kElementwise ||
         (op.kind() == OpKind::kMovement && !IsHero(op));
}

bool KeepsFlatOrder(const Op& op) {
  return op.kind() == OpKind::kElementwise || op.opcode == Opcode::kReshape ||
         op.opcode == Opcode::kBitcast;
}

bool IsHero(const Op& op) {
  return op.kind() == OpKind::kCompute || op.opcode == Opcode::kConcatenate ||
         op.opcode == Opcode::kDynamicUpdateSlice;
}

const Op* HeroOf(const Graph& region) {
  const auto hero = std::find_if(region.ops.rbegin(), region.ops.rend(),
                                 [](const auto& op) { return IsHero(*op); });
  return hero == region.ops.rend() ? nullptr : hero->get();
}

bool TakesEpilogue(const Op& hero) { return InfoOf(StrategyOf(hero)).takes_epilogue(); }

bool InterleavesPair(const Op& op) {
  return op.opcode == Opcode::kConcatenate && op.operands.size() == 2 &&
         op.attrs.Int(Attr::kDimension) == op.shape().rank() - 1 &&
         op.operands[0].dims().back() == 1 && op.operands[1].dims().back() == 1;
}

bool PadsWithZeros(const Op& op) {
  const Literal* padding = op.opcode == Opcode::kPad ? SplatOf(op.operands[1]) : nullptr;
  return padding != nullptr && padding->BitsAt(0) == 0;
}

int InPlaceOperandCount(const Op& op) {
  const bool updates = op.opcode == Opcode::kScatter || op.opcode == Opcode::kDynamicUpdateSlice;
  return updates ? op.result_count() : 0;
}

const Dims& DomainOf(const Graph& region) {
  if (const Op* hero = HeroOf(region)) return hero->shape().dims;
  return std::ranges::max_element(region.results, {}, &Value::rank)->dims();
}

Dims RowGranularities(const Graph& region) {
  Dims granularity(region.ops.size());  // 0 is the identity of gcd.
  for (const Value result : region.results) granularity[result.op->id] = result.shape().elements();
  for (auto it = region.ops.rbegin(); it != region.ops.rend(); ++it) {
    const Op& op = **it;
    if (op.operands.empty()) continue;
    const Loops loops = KeepsFlatOrder(op) ? Loops() : LoopsOf(op);
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      const int64_t kept = KeepsFlatOrder(op) ? op.shape().elements() : PreservedRows(op, loops, i);
      int64_t& rows = granularity[op.operands[i].op->id];
      rows = std::gcd(rows, std::gcd(granularity[op.id], kept));
    }
  }
  Dims of_parameters;
  for (const Value parameter : region.parameters) {
    of_parameters.push_back(granularity[parameter.op->id]);
  }
  return of_parameters;
}

std::vector<bool> PointwiseParameters(const Graph& region) {
  const Dims granularities = RowGranularities(region);
  const int64_t elements = region.results[0].shape().elements();
  std::vector<bool> pointwise;
  for (size_t i = 0; i < granularities.size(); ++i) {
    pointwise.push_back(granularities[i] == elements &&
                        region.parameters[i].shape().elements() == elements);
  }
  return pointwise;
}

bool CanOverwrite(const Op& fusion, int operand, int result) {
  const Shape& from = fusion.operands[operand].shape();
  const Shape& to = fusion.shapes[result];
  if (from.elements() != to.elements() || from.bytes() != to.bytes()) return false;
  if (fusion.opcode == Opcode::kRowFusion) return RowFusionCanOverwrite(fusion, operand, result);
  const Op* hero = HeroOf(*fusion.regions[0]);
  return (hero == nullptr || TakesEpilogue(*hero)) &&
         PointwiseParameters(*fusion.regions[0])[operand];
}

}  // namespace tenon
