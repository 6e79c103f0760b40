// Estimates of the work in ops. Those that steer compilation ignore the number of threads, so that
// a program sums in the same order however many it gets.
#pragma once

#include <algorithm>

#include "core/ir/loops.h"
#include "core/target/target.h"

namespace tenon {

// Work is counted in simple operations on one element, such as an add or a cached load.

// The least work that is worth handing to another task: about 5 microseconds of one.
inline double WorkPerTask(const Target& target) { return target.is_gpu() ? 500'000 : 100'000; }
// The work that one more kernel costs, whatever its size.
inline double LaunchWork(const Target& target) { return target.is_gpu() ? 20'000 : 200; }

// How a GPU is filled: groups of up to this many threads, and this many threads in all.
inline int GroupSize(const Target& target) { return std::min(target.max_group_size, 256); }
inline int64_t ResidentThreads(const Target& target) {
  return int64_t{1024} * target.parallel_units;
}

// Of a GPU's shared memory, what one fusion may use, and of that, what may pass between the stages
// of a row fusion.
inline constexpr int64_t kFusionSharedBytes = 32 << 10;
inline constexpr int64_t kRowSharedBytes = 16 << 10;

// The most arrays that fusion gives one kernel of a GPU. Their addresses then fit 4 KiB of
// parameters, above which some of NVIDIA's drivers fail.
inline constexpr int kMaxGpuKernelArrays = 512;

// The work to load or store one element of an array of this size.
double AccessWork(const Shape& shape, const Target& target);

// How many times the busiest op in a fusion's or row fusion's region takes its basic step.
int64_t MostSteps(const Graph& region);

// All of an op's work, a fusion's included, but not that of loops and branches.
double TotalWork(const Op& op, const Target& target);

// An op's place on the roofline.
struct Cost {
  double flops = 0;  // Arithmetic operations; a multiply-add is two.
  double bytes = 0;  // Read from and written to memory.
};
Cost CostOf(const Op& op);

}  // namespace tenon
