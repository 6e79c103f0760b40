// The process's one pool of worker threads.
#pragma once

#include <cstdint>

namespace tenon {

inline constexpr int kMaxThreads = 1024;

// Calls `run` for each task below `task_count` on up to `thread_count` threads, of which the caller
// is one, in the default floating-point mode. Each thread starts on the same share of the tasks in
// every call, so that it finds its data in its own cache, and then helps the others. A caller that
// finds the pool in use, as one inside a task does, runs its tasks alone.
void ParallelFor(int thread_count, int64_t task_count, void (*run)(void* context, int64_t task),
                 void* context) noexcept;

// Has each of up to `count` workers call `run` once or more, while the caller goes on. Returns
// false if the pool is in use. Otherwise it is so until TakeBackWorkers, which waits for the calls
// that have begun.
bool LendWorkers(int count, void (*run)(void* context, int64_t task), void* context) noexcept;
void TakeBackWorkers() noexcept;

}  // namespace tenon
