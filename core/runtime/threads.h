// Tenon's own threads, and the process's one pool of workers.
#pragma once

#include <functional>

#include "core/base/task_runner.h"
#include "executor/pool.h"

namespace tenon {

// Runs `body` on a detached thread whose stack is large enough for LAPACK. Throws if the system
// has no thread to give.
void StartThread(const char* name, std::function<void()> body);

// Runs the tasks below `task_count` on up to `thread_count` threads, of which the caller
// is one, in the default floating-point mode.
void ParallelFor(int thread_count, int64_t task_count, Tasks tasks) noexcept;

// The same, for the compiler. It is empty if there is only one thread.
TaskRunner RunnerOnPool(int thread_count);

// Has a worker call `run` at once, while the caller goes on. False if the system has none to give.
bool LendWorker(void (*run)(void* context), void* context) noexcept;

}  // namespace tenon
