// The pool of shared.h. Its symbols are weak, so that libraries which link together keep one copy.
#include <signal.h>

#include "cpu/standalone/runtime.h"
#include "executor/pool.c"

typedef struct SharedPool {
  TenonPool base;
  Pool* pool;
} SharedPool;

static void ParallelFor(TenonPool* base, int64_t task_count, TaskRange* run, void* context) {
  const Tasks tasks = {.run_range = run, .context = context};
  PoolRun(((SharedPool*)base)->pool, (int)base->thread_count, task_count, tasks);
}

// Workers block all signals, which leaves them to the application's own threads.
static bool StartWorkers(Pool* pool, int threads) {
  sigset_t all;
  sigset_t saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  const bool has_all = PoolGrow(pool, threads) == threads;
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  return has_all;
}

__attribute__((weak)) TenonPool* tenon_pool_create(int threads) {
  if (threads == 0) threads = AllowedProcessors();
  if (threads < 0 || threads > kMaxThreads) return NULL;
  SharedPool* shared = malloc(sizeof *shared);
  if (shared == NULL) return NULL;
  *shared = (SharedPool){{threads, ParallelFor}, PoolCreate(threads)};
  if (shared->pool != NULL && StartWorkers(shared->pool, threads)) return &shared->base;
  tenon_pool_destroy(&shared->base);
  return NULL;
}

__attribute__((weak)) int tenon_pool_threads(const TenonPool* pool) {
  return pool != NULL ? (int)pool->thread_count : 1;
}

__attribute__((weak)) void tenon_pool_destroy(TenonPool* pool) {
  SharedPool* shared = (SharedPool*)pool;
  if (shared != NULL && shared->pool != NULL) PoolDestroy(shared->pool);
  free(shared);
}
