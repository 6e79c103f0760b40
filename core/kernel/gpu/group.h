// The threads of a kernel, and how work is dealt to them.
#pragma once

#include <functional>

#include "core/kernel/emit/emitter.h"

namespace tenon::gpu {

// Threads with consecutive numbers that work on one thing: the whole grid, a group, or an aligned
// part of a group whose size is a power of two.
//
// Barriers and exchanges need every thread, so a team with nothing to do repeats another's work
// with `is_active` false, and stores no result.
struct Team {
  Index member;
  int64_t size = 0;
  Reg is_active;
};

using Combiner = std::function<Regs(const Regs& earlier, const Regs& later)>;

class Group {
 public:
  explicit Group(Emitter& emitter) : emitter_(emitter) {}

  // Each of these two fixes the kernel's size, and returns all its threads. The grid has at least
  // `threads`, in groups of at least `width`.
  Team LaunchGrid(int64_t threads, int64_t width);
  Team LaunchOne(int64_t threads);
  int64_t tasks() const { return tasks_; }
  int size() const { return size_; }

  // Gives each item below `count` to `width` threads of the team.
  void ForEachItem(const Team& team, int64_t count, int64_t width,
                   const std::function<void(const Index& item, const Team& part)>& body);
  // Gives each to one thread. The body may hold no barrier or exchange, and may store freely.
  void ForEach(const Team& team, int64_t count, const std::function<void(const Index&)>& body);

  // Shared memory that outlasts every fusion, while there is room.
  std::optional<Memory> Reserve(int64_t bytes);
  // Shared memory of the team's own, until the enclosing WithTemporaries ends.
  Memory Temporary(const Team& team, ElementType type, int64_t elements);
  void WithTemporaries(const std::function<void()>& body);

  // This thread's number in its subgroup, as a U32.
  Reg Lane();
  // Scalars of any type from that thread of the subgroup.
  Regs Exchange(const Regs& values, Reg lane);
  // Combines the values of the members whose numbers are equal modulo `spacing`, in order. The
  // first `spacing` members get the results. Vectors need a spacing of a subgroup or more.
  Regs CombineAcross(const Team& team, int64_t spacing, Regs values, const Combiner& combine);

 private:
  Team Launch(int64_t size, int64_t tasks);

  Emitter& emitter_;
  int size_ = 0;
  int64_t tasks_ = 1;
  Index thread_;
  int64_t shared_used_ = 0;
};

// Powers of two, at least 1.
int64_t PowerAbove(int64_t value);
int64_t PowerBelow(int64_t value);

}  // namespace tenon::gpu
