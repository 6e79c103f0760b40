// How many terms a float total may take one after another before it loses too many digits. These
// hold for every device, and docs/numerics.md gives the errors that result.
#pragma once

#include <cstdint>

namespace tenon {

// An f32 sum of products, of a window or along a row. A longer one is cut into parts, or else kept
// in f64. A GPU's tiles, which can do neither, may take four times as many.
inline constexpr int64_t kMaxF32Terms = 16384;
// A window's sum takes blocks from here on. They cost each term some index arithmetic.
inline constexpr int64_t kMaxChainedWindowSum = 1024;
// One element of an f32 scatter.
inline constexpr int64_t kMaxScatteredChain = 4096;
// A running f32 sum, every step of which is a result. A longer one is kept in f64.
inline constexpr int64_t kMaxF32Chain = 32;
// Any reducer that rounds, other than a plain sum.
inline constexpr int64_t kMaxRoundingChain = 64;

// Into how many parts to cut a reduction, so that its chains stay short and threads share it.
int64_t PartsForShortChains(int64_t size, int64_t results, bool reduces_last_axis);

// The blocks in which a scatter takes more terms than it may chain. The size is prime, so that
// indices which repeat do not keep in step with it.
int64_t ScatteredBlockSize(int64_t terms);

}  // namespace tenon
