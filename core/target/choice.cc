#include "core/target/choice.h"

#include <algorithm>

#include "core/ir/ops/factorization.h"
#include "core/ir/reducer.h"
#include "core/target/accuracy.h"

namespace tenon {

bool SuitsFactorOp(const TenonClaim& claim, const Target& target) {
  return !target.is_gpu() && HasFactorOp(claim) && cpu::ChooseLanes(claim, target);
}

int64_t ChooseParts(const Op& op, const Target& target) {
  const bool is_reduce = op.opcode == Opcode::kReduce;
  if (!is_reduce && !IsProduct(op) && op.opcode != Opcode::kReduceWindow) return 1;
  const bool is_plain = is_reduce ? SimpleReducer(*op.regions[0]).has_value() : IsInnerProduct(op);
  const int64_t for_chains =
      is_plain
          ? PartsForShortChains(ReductionSize(op), op.shape().elements(), ReducesLastAxis(op, 0))
          : 1;
  return target.is_gpu() ? std::max(for_chains, gpu::Parts(op, target))
                         : std::max(for_chains, cpu::Parts(op));
}

std::optional<Choice> ChooseStrategy(const Op& op, const Target& target) {
  if (op.opcode == Opcode::kReduceWindow) return Choice{Strategy::kReduction};
  std::optional<Choice> choice = (target.is_gpu() ? gpu::Choose : cpu::Choose)(op, target);
  if (!choice) {
    const std::optional<Strategy> first = FirstStrategyFor(op.opcode);
    return first ? std::optional(Choice{*first}) : std::nullopt;
  }
  const std::optional<Strategy> forced = target.tuning.forced_strategy;
  if (forced && std::ranges::count(choice->others, *forced) > 0) return Choice{*forced, "forced"};
  return choice;
}

bool NeedsGrid(const Op& op, const Target& target) {
  const Strategy strategy = StrategyOf(op);
  return target.is_gpu() &&
         (strategy == Strategy::kTiledProduct || strategy == Strategy::kMatrixUnits ||
          strategy == Strategy::kReductionOfScores);
}

Choice ChooseTiles(const char* obstacle, bool can_tile) {
  if (obstacle == nullptr) {
    return {Strategy::kTiledProduct, "large enough to repay packing", {Strategy::kReduction}};
  }
  if (!can_tile) return {Strategy::kReduction, obstacle};
  return {Strategy::kReduction, obstacle, {Strategy::kTiledProduct}};
}

bool IsLongScatteredSum(const Op& op) {
  return !op.attrs.Bool(Attr::kUniqueIndices) && IsF32Sum(*op.regions[0]) &&
         ReductionSize(op) > kMaxScatteredChain;
}

}  // namespace tenon
