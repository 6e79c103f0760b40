// Worker threads that any number of callers share. C and C++.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "executor/linkage.h"

enum { kMaxThreads = 1024 };

typedef struct Pool Pool;

// Runs the tasks from `begin` to before `end`. `thread` numbers the threads of one job from 0,
// which is the caller, and is below its count of tasks.
typedef void TaskRange(void* context, int64_t begin, int64_t end, int thread);

// Set one of the functions. To wrap either in the other would cost each worker a cache miss.
typedef struct Tasks {
  void (*run_one)(void* context, int64_t task);
  TaskRange* run_range;
  void* context;
} Tasks;

// Counts of threads include a caller. Workers start when they are first needed. Null without
// memory.
EXECUTOR_FUNCTION Pool* PoolCreate(int most_threads);
// Nothing may be using the pool.
EXECUTOR_FUNCTION void PoolDestroy(Pool* pool);
// Returns how many of the threads there now are: the system may refuse some.
EXECUTOR_FUNCTION int PoolGrow(Pool* pool, int threads);

// Runs a job on the caller and the first `threads` - 1 workers. A worker that is busy with another
// job joins this one afterwards. Each thread starts on the same share of the tasks every time, to
// find its data in its own cache, and then helps the others. Tasks may start jobs. With a null
// pool, the caller does all.
EXECUTOR_FUNCTION void PoolRun(Pool* pool, int threads, int64_t task_count, Tasks tasks);

// Has an idle worker, or else a new one, call `run` while the caller goes on. False if neither is
// to be had.
EXECUTOR_FUNCTION bool PoolLend(Pool* pool, void (*run)(void* context), void* context);
