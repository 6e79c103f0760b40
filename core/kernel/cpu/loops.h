// Loop nests over arrays, vectorised and shared among tasks.
#pragma once

#include <functional>
#include <vector>

#include "core/kernel/emit/limits.h"

namespace tenon::cpu {

// What a loop of vectors may do so that its lanes follow one pattern throughout.
struct VectorPattern {
  int vectors_per_step = 1;
  // So many elements at each end are taken one by one.
  int64_t low_margin = 0;
  int64_t high_margin = 0;

  bool operator==(const VectorPattern&) const = default;
};

// The axes from `begin` up to `end` run as one loop, `lanes` elements a step.
struct VectorAxes {
  int begin = 0;
  int end = 0;
  int lanes = 1;
  VectorPattern pattern = {};
};

// The sensible choices for `dims`, likeliest first: its last axes merged, then each other alone.
// None merges a limited axis into an earlier one.
std::vector<VectorAxes> VectorChoices(const Dims& dims, int lanes,
                                      const std::optional<Limit>& limit = {});
int64_t ExtentOf(const Dims& dims, const VectorAxes& axes);

struct LoopOptions {
  int64_t max_tasks = 1;
  // Whether the body may run twice for an element. A last partial vector then steps back to be a
  // whole one, and needs no code of its own.
  bool may_repeat = false;
  // A nest of at most this many steps is unrolled.
  int64_t max_unrolled = 1;
  std::optional<Limit> limit = {};
};

using ElementBody = std::function<void(const Indices& indices, int lanes)>;

// Runs `body` for every index of `dims`. Returns the number of tasks that share the work; any
// further tasks of the dispatch do nothing.
int64_t ForEachIndex(Emitter& emitter, const Dims& dims, const VectorAxes& axes,
                     const LoopOptions& options, const ElementBody& body);

// From `begin` up to `end`.
struct Interval {
  Index begin;
  Index end;
};

// The part-th of `parts` nearly equal intervals that cover [0, count).
Interval Share(Emitter& emitter, int64_t count, const Index& part, int64_t parts);

// The part of an interval of steps that starts within the first `count` elements.
Interval Limited(Emitter& emitter, const Interval& steps, const Index& count, int64_t step_size);

// `extent` elements in steps of `lanes`, of which the last may be partial.
struct VectorLoop {
  // `first` is the position of the step's first element.
  using Body = std::function<void(const Index& first, int lanes)>;

  int64_t steps() const;
  void Run(Emitter& emitter, const Interval& of_steps, const Body& body) const;
  void Run(Emitter& emitter, const Body& body) const { Run(emitter, {0, steps()}, body); }

  int64_t extent;
  int lanes;
  bool may_repeat = false;
  VectorPattern pattern = {};  // With one, the margins must leave room for a step.
  bool unroll = false;         // Only when all steps are run.
};

}  // namespace tenon::cpu
