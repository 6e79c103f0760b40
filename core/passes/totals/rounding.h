// Which reducers lose digits as they go.
#pragma once

#include "core/ir/graph.h"

namespace tenon {

// A reducer that rounds, other than a plain sum, takes at most this many terms one after another.
inline constexpr int64_t kMaxRoundingChain = 64;

// An element of an f32 scatter that takes more terms than this, one after another, loses too many
// digits.
inline constexpr int64_t kMaxScatteredChain = 4096;

// The blocks in which to take more terms than that. The size is prime, so that indices which repeat
// do not keep in step with it.
int64_t ScatteredBlockSize(int64_t terms);

// Whether the reducer does float arithmetic on its totals and terms, so that errors pile up in a
// chain. One that only picks among them, as argmax's does, is exact.
bool RoundsTotals(const Graph& reducer);

// Whether all that it does is multiply two floats or complex numbers.
bool IsInexactProduct(const Graph& reducer);

// Whether all that it does is add a term of this type to its total, or subtract it.
bool IsSumOf(ElementType type, const Graph& reducer);
inline bool IsF32Sum(const Graph& reducer) { return IsSumOf(ElementType::kF32, reducer); }

}  // namespace tenon
