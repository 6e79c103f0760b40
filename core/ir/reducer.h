// Recognises the regions that reductions commonly use.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// Add, multiply, maximum, minimum, and, or and xor: each is associative and commutative, and has an
// identity.
bool HasIdentity(Opcode opcode);

// The region's op, if all that it does is apply one of those to its two parameters.
std::optional<Opcode> SimpleReducer(const Graph& region);

// The scalar that such an op leaves its other operand unchanged by.
Literal IdentityOf(Opcode opcode, ElementType type);

}  // namespace tenon
