// Which reducers lose digits as they go.
#pragma once

#include "core/ir/graph.h"

namespace tenon {

// A reducer that rounds, other than a plain sum, takes at most this many terms one after another.
inline constexpr int64_t kMaxRoundingChain = 64;

// An element of an f32 scatter that takes more terms than this, one after another, loses too many
// digits.
inline constexpr int64_t kMaxScatteredChain = 4096;

// Whether the reducer does float arithmetic on its totals and terms, so that errors pile up in a
// chain. One that only picks among them, as argmax's does, is exact.
bool RoundsTotals(const Graph& reducer);

// Whether all that it does is multiply two floats or complex numbers.
bool IsInexactProduct(const Graph& reducer);

// Whether all that it does is add an f32 term to its total, or subtract it.
bool IsF32Sum(const Graph& reducer);

}  // namespace tenon
