#include "core/kernel/emit/limits.h"

#include <algorithm>

#include "core/ir/fusion.h"
#include "core/ir/reducer.h"
#include "core/ir/rewrite.h"
#include "core/ir/storage.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon {
namespace {

int64_t AxisOf(const Op& limited) { return limited.attrs.Int(Attr::kDimension); }

// A trial takes all trips, since its price counts them.
Index CountOf(FusionBody& body, const Op& limited) {
  const int64_t size = limited.shape().dims[AxisOf(limited)];
  if (body.emitter.is_trial) return size;
  const Reg count = body.evaluator.At(limited.operands[1], {});
  return body.emitter.math.Variable(Cast(count, ElementType::kI64), {1, size});
}

bool ChangesNoTotal(const Op& hero, const Literal& fill) {
  if (hero.opcode == Opcode::kDot) return fill.DoubleAt(0) == 0;
  const std::optional<Opcode> reducer =
      hero.opcode == Opcode::kReduce ? SimpleReducer(*hero.regions[0]) : std::nullopt;
  return reducer && fill.DoubleAt(0) == IdentityOf(*reducer, fill.shape().type).DoubleAt(0);
}

}  // namespace

std::optional<Limit> LimitOfResults(FusionBody& body) {
  const Op* first = nullptr;
  std::optional<int64_t> common;
  for (const Value result : body.region.results) {
    const Op& op = *BeforeReshapes(result).op;
    if (op.opcode != Opcode::kPrefix) return std::nullopt;
    const std::optional<int64_t> axis =
        AxisAfterReshape(op.shape().dims, AxisOf(op), DomainOf(body.region));
    if (!axis || (first != nullptr && (axis != common || op.operands[1] != first->operands[1])))
      return std::nullopt;
    first = &op;
    common = axis;
  }
  if (!common) return std::nullopt;
  return Limit{*common, CountOf(body, *first)};
}

std::optional<Limit> InnerLimitOfResults(FusionBody& body) {
  const std::optional<Limit> limit = LimitOfResults(body);
  const bool is_in_block = limit && body.row.block > 0 && limit->axis == body.row.axes();
  return limit && !is_in_block ? limit->After(body.row.axes()) : std::nullopt;
}

const Op* FilledOperandOf(const Op& hero) {
  for (const Value operand : hero.operands) {
    const Literal* fill =
        operand.op->opcode == Opcode::kFilled ? SplatOf(operand.op->operands[2]) : nullptr;
    if (fill != nullptr && ChangesNoTotal(hero, *fill)) return operand.op;
  }
  return nullptr;
}

std::optional<Limit> LimitOfHero(FusionBody& body) {
  const Op* filled = FilledOperandOf(*body.hero);
  if (filled == nullptr) return std::nullopt;
  const int operand = body.hero->operands[0].op == filled ? 0 : 1;
  const Loops& loops = body.evaluator.LoopsFor(*body.hero);
  const auto loop = std::ranges::find_if(loops, [&](const Loop& each) {
    return each.WalkOf(operand) != nullptr && each.WalkOf(operand)->axis == AxisOf(*filled);
  });
  return Limit{loop - loops.begin(), CountOf(body, *filled)};
}

}  // namespace tenon
