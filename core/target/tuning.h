// The numbers at which one way of compiling gives way to another. None of them changes what a
// program means, though some change the order of a sum.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/status.h"
#include "core/ir/strategy.h"

namespace tenon {

// X(name, for a CPU, for a GPU), with 0 where that kind of device has no use for it.
//
// Work is counted in simple operations on one element. Rows marked "Measured" are where the two
// sides cross in benchmarks/tuning.py, on two Zen 3 cores with AVX2. The others are estimates, as
// are all of a GPU's.
// clang-format off
#define TENON_TUNING(X) \
  /* The least work that repays another task, about 5 microseconds, and what one more kernel costs. */ \
  X(work_per_task, 100'000, 500'000) \
  X(launch_work, 200, 20'000) \
  /* To load or store four bytes of an array that fits the cache, and of one that does not. */ \
  X(cached_access_work, 1, 4) \
  X(uncached_access_work, 3, 16) \
  /* A few tasks for each thread even out threads that start late or run slowly. */ \
  X(tasks_per_thread, 4, 0) \
  /* No schedule repays the time to compile it in a fusion of less work, and no optimisation in a */ \
  /* kernel that runs fewer instructions. */ \
  X(brief_work, 10'000, 0) \
  X(tiny_instructions, 10'000, 0) \
  /* Reductions of so few terms become elementwise ops. Measured: level from 4 to 7. */ \
  X(max_unrolled_reduction, 4, 4) \
  /* Triangular matrices of so few rows are solved or factored without a loop. Measured: */ \
  /* larger ones would run faster too, but take five times as long to compile. */ \
  X(max_unrolled_triangle, 12, 8) \
  /* Arrays of so few elements, such as a loop's state, take a register for each. Measured. */ \
  X(max_scalar_elements, 7, 0) \
  /* In a loop that is one kernel, arrays up to this size move to scratch. Measured. */ \
  X(max_staged_bytes, 192, 256) \
  /* Larger state is exchanged between slots, which such a loop would have to copy. */ \
  X(max_carried_bytes, 16'384, 16'384) \
  /* Fusion by rows needs rows that fill vectors, and enough of them for threads. */ \
  X(min_row_elements, 256, 256) \
  X(min_rows, 8, 0) \
  /* The least product that repays packing and register tiles: the sides of one matrix of its */ \
  /* result, and its multiplications, of one matrix on a CPU and of all on a GPU. Measured. */ \
  X(min_tiled_rows, 3, 8) \
  X(min_tiled_columns, 3, 8) \
  X(min_tiled_elements, 0, 512) \
  X(min_tiled_volume, 1'500, 65'536) \
  /* The same where a reduction would be unrolled, and read the right matrix in vectors. Measured. */ \
  X(min_shallow_tiled_volume, 4'500, 0) \
  /* A product with so few rows or columns reads its larger operand once, unpacked. Measured. */ \
  X(max_unpacked_rows, 8, 0) \
  /* Fusion reckons that a tiled product packs each operand once for each such block of the other. */ \
  X(block_rows, 512, 128) \
  X(block_columns, 128, 128) \
  /* A tiled product with so few rows packs the left operand, not the right. */ \
  X(max_few_rows, 48, 0) \
  /* Up to this depth, it reads a left operand where it lies, whatever its strides. Measured. */ \
  X(max_strided_depth, 20, 0) \
  /* A tiled product with more rows gains too little from a packed copy of its right operand, and */ \
  /* one of fewer bytes is not worth keeping between runs. Then the most that a loop may hold. */ \
  X(max_rows_for_copy, 512, 0) \
  X(min_kept_bytes, 32'768, 0) \
  X(max_copy_bytes_in_loop, 67'108'864, 0) \
  /* Winograd's method needs so many features on both sides, and patches of 2 x 2 results. */ \
  X(min_winograd_features, 32, 0) \
  X(min_winograd_patches, 32, 0) \
  /* A chain of products runs in tiles if its scores have so many bytes. */ \
  X(min_chain_bytes, 1'048'576, 1'048'576) \
  /* Top-k inserts so many keys at most into a sorted list. */ \
  X(max_inserted_keys, 128, 0) \
  /* Rows of up to so many keys are sorted by a network, a row in each lane. Measured. */ \
  X(max_network_keys, 1'024, 0) \
  /* Every task of a scatter reads every index, which pays if each stands for so many elements. */ \
  X(min_shared_window, 16, 0) \
  /* A thread with fewer terms finishes before a second kernel would start. With more, each gets the */ \
  /* second number. Then the same two for the depth of a tiled product. */ \
  X(min_split_steps, 0, 128) \
  X(steps_per_part, 0, 32) \
  X(min_split_depth, 0, 1'024) \
  X(depth_per_part, 0, 256) \
  /* So few terms of a reduction or scan cost one thread less than an exchange would. */ \
  X(max_lone_terms, 0, 8) \
  /* A longer chain in one thread is slow for want of other work. */ \
  X(max_chained_steps, 0, 256) \
  /* Where rows abound, each thread takes about this many elements of one. */ \
  X(row_elements_per_thread, 0, 8)
// clang-format on

struct Tuning {
#define TENON_TUNING_FIELD(name, cpu, gpu) int64_t name;
  TENON_TUNING(TENON_TUNING_FIELD)
#undef TENON_TUNING_FIELD
  // Taken wherever it can run the op.
  std::optional<Strategy> forced_strategy = {};
};

extern const Tuning kCpuTuning;
extern const Tuning kGpuTuning;

// Applies changes such as "min_rows=4,strategy=tiled".
absl::StatusOr<Tuning> Retune(Tuning tuning, absl::string_view changes);

}  // namespace tenon
