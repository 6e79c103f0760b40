// How a GPU is filled, and what one of its kernels may use.
#pragma once

#include <algorithm>

#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon::gpu {

// Groups of up to this many threads, and this many threads in all.
inline int GroupSize(const Target& target) { return std::min(target.max_group_size, 256); }
inline int64_t ResidentThreads(const Target& target) {
  return int64_t{1024} * target.parallel_units;
}

// Of shared memory, what one fusion may use, and of that, what may pass between the stages of a row
// fusion.
inline constexpr int64_t kFusionSharedBytes = 32 << 10;
inline constexpr int64_t kRowSharedBytes = 16 << 10;

// A row that needs more than that may have it, while two groups still fit a unit.
inline int64_t RowSharedBytes(const Target& target) {
  const int64_t for_stages = kFusionSharedBytes - kRowSharedBytes;
  return std::max(kRowSharedBytes, target.shared_bytes / 2 - for_stages);
}
inline int64_t FusionSharedBytes(const Target& target) {
  return kFusionSharedBytes - kRowSharedBytes + RowSharedBytes(target);
}

// Whether the op is a scatter that sums rows of floats so wide that sorting them costs little.
bool SumsWideRows(const Op& scatter);

// Whether the product is large enough for matrix units, whatever its types.
bool SuitsMatrixUnits(const Op& product, const Target& target);

// The most terms that one thread may take in a kernel.
int64_t MostStepsOfThread(const Target& target);

}  // namespace tenon::gpu
