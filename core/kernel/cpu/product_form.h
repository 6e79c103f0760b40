// Which way round a tiled product is computed, and how its operands can be read.
#pragma once

#include "core/kernel/cpu/nest.h"

namespace tenon::cpu {

// Past this depth, storing a result transposed costs little beside computing it.
inline constexpr int64_t kMinLongDepth = 128;
inline constexpr int64_t kCacheLine = 64;
// Addresses this far apart crowd into a few sets of a cache.
inline constexpr int64_t kConflictingStride = 1024;
// Beyond this, a matrix does not stay in the nearest caches.
inline constexpr int64_t kSmallMatrixBytes = 64 << 10;

// A product as it is computed: perhaps as its transpose, with the operands exchanged. Its `k`
// counts steps, each of which takes `factors` terms.
struct Form : ProductSizes {
  Form(const Op& product, bool transposed);

  bool transposed;
  int factors;
  int64_t terms;
};

// How many rows, columns and steps of a product matter in this run.
struct LiveSizes {
  LiveSizes(Nest& nest, const Form& form);

  Index m;
  Index n;
  Index k;
  bool has_zeros = false;  // Whether the other results are needed, and are zero.
};

// Lets the nest read a tenon.filled operand as it lies, if LiveSizes keeps it within the count.
void SkipFill(Nest& nest);

Form ChooseForm(const Nest& nest);

// Whether an operand is cheaper to read in vectors along the depth than along its other axis.
bool IsContiguousInDepth(const Nest& nest, bool lhs, const Form& sizes);

// Whether the microkernel can read the left matrix where it lies, and at no cost in cache misses.
bool CanReadLhsInPlace(const Nest& nest, const Form& sizes);

}  // namespace tenon::cpu
