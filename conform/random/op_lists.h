// Lists of ops for tests, derived from the op table so that a new op joins them by itself.
#pragma once

#include <vector>

#include "core/ir/ops/op_table.h"

namespace tenon::test {

std::vector<Opcode> ElementwiseOps();

// The math functions whose errors vanish when their values at small integers are rounded to
// quarters, because all of those are finite and none is near a tie.
const std::vector<Opcode>& RoundableFunctions();

}  // namespace tenon::test
