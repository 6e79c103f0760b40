// Recognises the regions that reductions commonly use.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// The region's op, if all that it does is apply one with an identity to its two parameters.
std::optional<Opcode> SimpleReducer(const Graph& region);

// The scalar that such an op leaves its other operand unchanged by.
Literal IdentityOf(Opcode opcode, ElementType type);

}  // namespace tenon
