#include "core/kernel/emit/blocks.h"

#include <cmath>

#include "core/kernel/emit/totals.h"
#include "core/target/accuracy.h"

namespace tenon {

Regs BlockedFold::Fold(int64_t count, const Term& term) const {
  int levels = 1;
  for (int64_t reach = kMaxRoundingChain; reach < count; reach *= kMaxRoundingChain) ++levels;
  return FoldLevels(count, levels, term);
}

Regs BlockedFold::FoldLevels(int64_t count, int levels, const Term& term) const {
  if (levels == 1) return Chain(0, count, count, term);
  const auto size = static_cast<int64_t>(std::ceil(std::pow(count, 1.0 / levels)));
  const Term block = [&](const Index& number, const std::function<Earlier()>& before_block) {
    return Chain(number * size, size, count,
                 [&](const Index& position, const std::function<Earlier()>& within_block) {
                   return term(position, [&]() -> Earlier {
                     const Earlier outer = before_block();
                     const Earlier inner = within_block();
                     return {SelectEach(inner.exists, After(outer, inner.totals), outer.totals),
                             outer.exists | inner.exists};
                   });
                 });
  };
  return FoldLevels(CeilDiv(count, size), levels - 1, block);
}

// The loop's bounds are constant, so that its cost can be estimated.
Regs BlockedFold::Chain(const Index& first, int64_t size, int64_t count, const Term& term) const {
  IndexMath& math = emitter_.math;
  const Totals totals(like_, lanes_);
  emitter_.For(0, size, [&](const Index& step) {
    emitter_.code.BreakIf(Not(math.IsWithin(first + step, {0, count - 1})));
    Earlier earlier = {totals.Get(), math.IsWithin(step, {1, size})};
    const Index position = math.Clamp(first + step, {0, count - 1});
    totals.Set(After(earlier, term(position, [&] { return earlier; })));
  });
  return totals.Get();
}

Regs BlockedFold::After(const Earlier& earlier, const Regs& later) const {
  return SelectEach(earlier.exists, combine_(earlier.totals, later), later);
}

}  // namespace tenon
