// What the parts of a standalone library know of each other. C and C++.
#pragma once

#include "c_api/tenon_standalone.h"
#include "cpu/standalone/shared.h"
#include "executor/kernel.h"
#include "executor/pool.h"

// The start of a pool. Libraries of different releases may share one, so this never changes.
struct TenonPool {
  int64_t thread_count;
  // The caller is thread 0. No thread numbered `task_count` or more takes part.
  void (*parallel_for)(TenonPool* pool, int64_t task_count, TaskRange* run, void* context);
};

// A caller's scratch memory holds the arena, and then these parts at these offsets.
typedef struct ScratchLayout {
  uint64_t slots;     // A TenonBinding for each, whose memory is an address.
  uint64_t bindings;  // Those of the kernel that is running.
  uint64_t tasks;     // The kernels' own scratch memory.
  // It takes fixed_bytes + threads * bytes_per_thread in all.
  uint64_t fixed_bytes;
  uint64_t bytes_per_thread;
} ScratchLayout;

typedef struct ProgramSizes {
  uint64_t slot_count;
  uint64_t parameter_count;
  uint64_t result_count;
  ScratchLayout scratch;
} ProgramSizes;

// Only pointers, in the order in which library.cc lists them.
typedef struct Program {
  const ProgramSizes* sizes;
  const uint64_t* alignments;  // Of the parameters and results; 0 for an empty one.
  const TenonSlot* slots;
  const TenonStep* steps;
  const int32_t* operands;
  const char* constants;
  KernelFunction* const* kernels;
  const char* extensions;  // Those that the kernels may use, with a space on each side of each.
  int32_t* cpu_is_checked;
} Program;
