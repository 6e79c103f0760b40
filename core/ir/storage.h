// Which values lie in the same memory: views of one array, and an array before and after an update.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// Whether each result, if it is stored, is its operand's memory under another name.
bool SharesMemory(const Op& op);

// The value that first filled the memory which `value` shares.
Value StorageOf(Value value);

Value BeforeReshapes(Value value);

// The number of the operand that the op turns into this result by changing it. A branch does so if
// any of its regions updates the operand or passes it on.
std::optional<int> UpdatedOperand(Value result);

}  // namespace tenon
