// Estimates of the work in ops. Those that steer compilation ignore the number of threads, so that
// a program sums in the same order however many it gets.
#pragma once

#include "core/ir/loops.h"
#include "core/target/target.h"

namespace tenon {

// Work is counted in simple operations on one element, such as an add or a cached load.

inline double WorkPerTask(const Target& target) {
  return static_cast<double>(target.tuning.work_per_task);
}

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
