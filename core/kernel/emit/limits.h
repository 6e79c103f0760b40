// Loops that may end early, at a count that is known only as the program runs. The ops tenon.prefix
// and tenon.filled show them. Any schedule may ignore them, or go on past the count.
#pragma once

#include <optional>

#include "core/kernel/emit/fusion_body.h"

namespace tenon {

struct Limit {
  int64_t axis;
  Index count;  // At least 1.

  // The same among the axes that follow the first so many, if it is one of those.
  std::optional<Limit> After(int64_t axes) const {
    return axis >= axes ? std::optional(Limit{axis - axes, count}) : std::nullopt;
  }
};

// An axis of the domain, beyond whose count no result is needed.
std::optional<Limit> LimitOfResults(FusionBody& body);
// The same among the fusion's own loops.
std::optional<Limit> InnerLimitOfResults(FusionBody& body);

// The hero's operand that is filled up with what changes no total. Null if it has none.
const Op* FilledOperandOf(const Op& hero);
// The hero's loop that runs along that operand's axis.
std::optional<Limit> LimitOfHero(FusionBody& body);

}  // namespace tenon
