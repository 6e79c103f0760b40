#include "core/ir/strategy.h"

#include <algorithm>

namespace tenon {
namespace {

constexpr StrategyInfo kStrategies[] = {
#define TENON_STRATEGY_INFO(identifier, name, op, reads, fusing) \
  {name, Opcode::op, StrategyInfo::Reads::reads, StrategyInfo::Fusing::fusing},
    TENON_STRATEGIES(TENON_STRATEGY_INFO)
#undef TENON_STRATEGY_INFO
};

std::optional<Strategy> StrategyAt(const StrategyInfo* row) {
  if (row == std::end(kStrategies)) return std::nullopt;
  return static_cast<Strategy>(row - kStrategies);
}

}  // namespace

const StrategyInfo& InfoOf(Strategy strategy) { return kStrategies[static_cast<int>(strategy)]; }

std::optional<Strategy> StrategyNamed(absl::string_view name) {
  return StrategyAt(std::ranges::find(kStrategies, name, &StrategyInfo::name));
}

std::optional<Strategy> FirstStrategyFor(Opcode opcode) {
  return StrategyAt(std::ranges::find(kStrategies, opcode, &StrategyInfo::opcode));
}

Strategy StrategyOf(const Op& op) {
  return StrategyNamed(op.attrs.String(Attr::kStrategy)).value();
}

}  // namespace tenon
