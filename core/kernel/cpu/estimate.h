// Prices generated code, so that schedules can be chosen by trying them.
#pragma once

#include "core/kernel/ir/function.h"
#include "core/target/target.h"

namespace tenon::cpu {

struct Estimate {
  double instructions = 0;  // Executed, counting a loop of unknown length as one trip.
  // No scattered access and no integer division, so that no other schedule could do much better.
  bool is_regular = true;
};

Estimate EstimateCode(const Function& function, const Target& target);

}  // namespace tenon::cpu
