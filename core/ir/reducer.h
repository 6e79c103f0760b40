// Recognises the regions that reductions commonly use.
#pragma once

#include <optional>

#include "core/ir/graph.h"

namespace tenon {

// The region's op, if all that it does is apply one with an identity to its two parameters.
std::optional<Opcode> SimpleReducer(const Graph& region);

// Whether the op has regions, and more in them than such a reducer, which no pass could improve.
bool HasElaborateRegions(const Op& op);

// The scalar that such an op leaves its other operand unchanged by.
Literal IdentityOf(Opcode opcode, ElementType type);

// Whether the reducer does float arithmetic on its totals and terms, so that errors pile up in a
// chain. One that only picks among them, as argmax's does, is exact.
bool RoundsTotals(const Graph& reducer);

// Whether all that it does is multiply two floats or complex numbers.
bool IsInexactProduct(const Graph& reducer);

// Whether all that it does is add a term of this type to its total, or subtract it.
bool IsSumOf(ElementType type, const Graph& reducer);
inline bool IsF32Sum(const Graph& reducer) { return IsSumOf(ElementType::kF32, reducer); }

}  // namespace tenon
